"""Times reel and pandas on numeric CSV files, each load in a new process.

Usage: bench_csv.py PROGRAM
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

ROUNDS = 3
MOST_GROWTH = 13


class Load(NamedTuple):
    seconds: float
    megabytes: float  # by which the load raised the process's peak
    total: float  # of all the values


def peak_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def load_with_pandas(path: str) -> None:
    """Prints what benchmarks/load_csv.cpp prints."""
    before, start = peak_megabytes(), time.perf_counter()
    table = pd.read_csv(path)
    print(time.perf_counter() - start, peak_megabytes() - before, table.to_numpy().sum())


def ten_megabytes_of_rows() -> str:
    """Counts, prices, readings of six decimals and floats in full, five columns of each."""
    random = np.random.default_rng(0)
    rows: list[str] = []
    size = 0
    while size < 10_000_000:
        cells = (f"{abs(v) * 9999:.0f},{abs(v) * 99:.2f},{v:.6f},{v / 7}" for v in random.normal(size=5).tolist())
        rows.append(",".join(cells) + "\n")
        size += len(rows[-1])
    return "".join(rows)


def measure(command: list[str]) -> Load:
    one_thread = os.environ | {"REEL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return Load(*map(float, subprocess.check_output(command, env=one_thread, text=True).split()))


def main(program: str) -> int:
    commands = {"reel": [program], "pandas": [sys.executable, "-B", __file__, "--pandas"]}
    rows = ten_megabytes_of_rows()
    best: dict[tuple[str, int], Load] = {}
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        for size in (10, 100):
            Path(file.name).write_text(",".join(f"c{i}" for i in range(20)) + "\n" + rows * (size // 10))
            rounds = [{name: measure([*words, file.name]) for name, words in commands.items()} for _ in range(ROUNDS)]
            for name in commands:
                best[name, size] = load = min(each[name] for each in rounds)
                print(f"{size:4} MB  {name:7}{load.seconds:7.3f} s {load.megabytes:6.0f} MB of memory")
            if not math.isclose(best["reel", size].total, best["pandas", size].total, rel_tol=1e-9):
                print("reel and pandas read different values")
                return 1

    small, large = best["reel", 10], best["reel", 100]
    speed_up = best["pandas", 100].seconds / large.seconds
    growth = large.seconds / small.seconds, large.megabytes / small.megabytes
    print(f"reel is {speed_up:.2f} times as fast as pandas {pd.__version__} (target: 1)")
    print(f"ten times the rows cost {growth[0]:.1f} times the time and {growth[1]:.1f} times the memory")
    return 0 if speed_up >= 1 and max(growth) <= MOST_GROWTH else 1


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--pandas", csv]:
            load_with_pandas(csv)
        case [reel]:
            sys.exit(main(reel))
        case _:
            sys.exit(__doc__)
