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
    pd.set_option("mode.max_threads", int(os.environ["REEL_NUM_THREADS"]))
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


def measure(command: list[str], threads: int) -> Load:
    environment = os.environ | {"REEL_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"}
    return Load(*map(float, subprocess.check_output(command, env=environment, text=True).split()))


def compare(program: str, path: Path, threads: int) -> tuple[Load, float]:
    """Prints and returns reel's best load, and how many times as fast as pandas's it is."""
    commands = [[program, str(path)], [sys.executable, "-B", __file__, "--pandas", str(path)]]
    rounds = [[measure(command, threads) for command in commands] for _ in range(ROUNDS)]
    ours, theirs = map(min, zip(*rounds, strict=True))
    if not math.isclose(ours.total, theirs.total, rel_tol=1e-9):
        sys.exit("reel and pandas read different values")
    speed_up = theirs.seconds / ours.seconds
    costs = (f"{load.seconds:8.3f} s {load.megabytes:4.0f} MB" for load in (ours, theirs))
    print(f"{path.stat().st_size / 1e6:3.0f} MB {threads:8}", *costs, f"{speed_up:9.2f}")
    return ours, speed_up


def main(program: str) -> int:
    header, rows = ",".join(f"c{i}" for i in range(20)) + "\n", ten_megabytes_of_rows()
    print(f"{'file':>6} {'threads':>8} {'reel':>18} {'pandas ' + pd.__version__:>18} {'speed-up':>9}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "numbers.csv")
        path.write_text(header + rows)
        small, _ = compare(program, path, 1)
        path.write_text(header + rows * 10)
        large, alone = compare(program, path, 1)
        _, together = compare(program, path, len(os.sched_getaffinity(0)))
    growth = large.seconds / small.seconds, large.megabytes / small.megabytes
    print(f"Ten times the rows cost reel {growth[0]:.1f} times the time and {growth[1]:.1f} times the memory.")
    return 0 if min(alone, together) >= 1 and max(growth) <= MOST_GROWTH else 1


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--pandas", csv]:
            load_with_pandas(csv)
        case [reel]:
            sys.exit(main(reel))
        case _:
            sys.exit(__doc__)
