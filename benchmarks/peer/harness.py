"""../harness.h's timing method and ../serve.h's requests, for the peers in Python."""

import statistics
import sys
import time
from collections.abc import Callable

Step = Callable[[], object]
Wait = Callable[[object], object]  # finishes the work that is queued, given the last step's result


def mean_microseconds(step: Step, calls: int, wait: Wait) -> float:
    result = None
    start = time.perf_counter()
    for _ in range(calls):
        result = step()
    wait(result)
    return (time.perf_counter() - start) * 1e6 / calls


def median_microseconds(step: Step, wait: Wait) -> float:
    mean_microseconds(step, 3, wait)
    calls = max(2, int(1e5 / mean_microseconds(step, 5, wait)))
    return statistics.median(mean_microseconds(step, calls, wait) for _ in range(9))


def serve(description: str, make: Callable[[str], Step], wait: Wait) -> None:
    steps: dict[str, Step] = {}
    print(description, flush=True)
    for line in sys.stdin:
        match line.split():
            case ["make", name]:
                steps[name] = make(name)
                mean_microseconds(steps[name], 2, wait)  # compiles it
                print(flush=True)
            case ["time", name, calls]:
                print(mean_microseconds(steps[name], int(calls), wait), flush=True)
            case ["drop"]:
                steps.clear()
                print(flush=True)
            case _:
                sys.exit(f"unknown request: {line}")
