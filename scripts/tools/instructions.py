"""Counts the instructions in one step of each workload with callgrind, and holds them to a budget.

Usage: instructions.py WORKLOADS_PROGRAM BUDGET_FILE
"""

import os
import platform
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

STEPS = 400


def count(program: str, workload: str, steps: int) -> int:
    # Valgrind cannot run AVX-512, and a budget holds for one SIMD target only.
    environment = os.environ | {"REEL_SIMD": "avx2", "REEL_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder) / "profile"
        callgrind = ["valgrind", "--quiet", "--tool=callgrind", f"--callgrind-out-file={profile}"]
        callgrind.append("--toggle-collect=main")  # Highway times a loop as it loads, for a count that varies
        subprocess.run([*callgrind, program, "--steps", str(steps), "1", workload], env=environment, check=True)
        return int(re.findall(r"(?m)^totals: (\d+)", profile.read_text())[0])


def per_step(program: str, workload: str) -> int:
    """The difference between two runs leaves out start-up and the first, cold steps."""
    return round((count(program, workload, 2 * STEPS) - count(program, workload, STEPS)) / STEPS)


def main(program: str, budget_file: str) -> int:
    if platform.machine() != "x86_64":
        print(f"skipped: the budget counts x86-64 instructions, and this is {platform.machine()}")
        return 0
    status = 0
    for workload, budget in tomllib.loads(Path(budget_file).read_text()).items():
        used = per_step(program, workload)
        print(f"{workload}: {used:,} instructions a step, {'OVER' if used > budget else 'within'} its {budget:,}")
        if used > budget:
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 3 else __doc__)
