"""Times reel and PyTorch by turns on one device and prints the speed-ups. scripts/check-gpu runs this.

Usage: bench_gpu.py WORKLOADS_PROGRAM DEVICE
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

from bench import ROW, report

BENCHMARKS = Path(__file__).resolve().parents[2] / "benchmarks"
ROUNDS = 2


def main(program: str, device: str) -> int:
    settings = tomllib.loads((BENCHMARKS / "gpu_targets.toml").read_text())
    names: list[str] = settings["workloads"]
    targets: dict[str, float] = {} if device == "cpu" else settings["targets"]
    pytorch = [sys.executable, str(BENCHMARKS / "peer/pytorch_workloads.py"), device]

    def output(command: list[str]) -> str:
        return subprocess.check_output(command, env=os.environ | {"REEL_BENCH_DEVICE": device}, text=True).strip()

    def times(command: list[str]) -> dict[str, float]:
        return {name: float(time) for name, time in map(str.split, output(command + names).splitlines())}

    print(output([program, "--describe", "1"]), output(pytorch), sep="\n")
    print(ROW.format("workload", "reel", "PyTorch", "speed-up", "range", "target", "").rstrip(), flush=True)
    rounds = [(times([program, "1"]), times(pytorch)) for _ in range(ROUNDS)]
    held = [report(name, [(ours[name], theirs[name]) for ours, theirs in rounds], targets.get(name)) for name in names]
    return 0 if all(held) else 1


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1], sys.argv[2]) if len(sys.argv) == 3 else __doc__)
    except subprocess.CalledProcessError as error:
        sys.exit(f"{' '.join(error.cmd)} ended with status {error.returncode}")
