"""Times long-lived programs by turns. They answer the requests of benchmarks/serve.h."""

import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

Command = Sequence[str | Path]


class BenchError(Exception):
    pass


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Programs that start meanwhile get this many cores, and all get the same ones."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


class Server:
    """A program that is stopped between its turns, so that its spinning threads take nothing from the others."""

    def __init__(self, command: Command, threads: int, environment: dict[str, str]) -> None:
        self.title = " ".join(map(str, command))
        # In a group of its own, which the system ends if this process is killed while the program is stopped.
        with on_cores(threads):
            self.process = subprocess.Popen(
                [*command, "--serve", str(threads)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env=environment,
                process_group=0,
            )
        self.description = self.answer("its start")
        self.stop()

    def stop(self) -> None:
        """Waits until its threads have left their cores, or else the next program's might be woken on a single one."""
        self.process.send_signal(signal.SIGSTOP)
        if self.process.returncode is None:
            os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()

    def answer(self, request: str) -> str:
        assert self.process.stdout is not None
        line: str = self.process.stdout.readline()
        if not line:
            raise BenchError(f"{self.title} ended with status {self.process.wait()} at {request}")
        return line.strip()

    def ask(self, *requests: str) -> list[str]:
        """The words of the last answer."""
        assert self.process.stdin is not None
        print(*requests, sep="\n", file=self.process.stdin, flush=True)
        self.process.send_signal(signal.SIGCONT)
        answers = [self.answer(f"'{request}'") for request in requests]
        self.stop()
        return answers[-1].split()

    def make(self, name: str) -> list[float]:
        return [float(word) for word in self.ask(f"make {name}")]

    def microseconds(self, name: str, calls: int) -> float:
        """Unless one call fills a turn, another goes first, to refill the caches and wake the threads."""
        return float(self.ask(*[f"time {name} 1"] * (calls > 1), f"time {name} {calls}")[0])

    def memory(self, field: str) -> int:
        """Bytes: VmRSS now, or VmHWM at the most."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{field}:"))


class Race:
    """Steps that have been made, each timed in batches of about `seconds`. The best batch of each counts."""

    def __init__(self, entrants: dict[str, tuple[Server, str]], seconds: float) -> None:
        self.entrants = entrants
        self.seconds = seconds
        self.best = {label: server.microseconds(name, 1) for label, (server, name) in entrants.items()}

    def run(self, rounds: int) -> dict[str, float]:
        for _ in range(rounds):
            for label, (server, name) in self.entrants.items():
                calls = 1 + int(self.seconds * 1e6 / max(self.best[label], 1e-3))
                self.best[label] = min(self.best[label], server.microseconds(name, calls))
        return self.best
