"""Times reel and libtorch by turns and prints the speed-ups. scripts/bench builds reel's side, and then runs this."""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path

COMPILER = os.environ.get("CXX", "g++")
ROW = "{:<20} {:>10} {:>10} {:>9} {:>16} {:>7}  {}"


def compile_program(source: Path, flags: list[str], program: Path) -> None:
    command = [COMPILER, "-std=c++20", "-O2", str(source), *flags, "-o", str(program)]
    subprocess.run(command, env=os.environ | {"CCACHE_DISABLE": "1"}, check=True)


@dataclass(frozen=True)
class Library:
    workloads: Path
    xor_source: Path
    flags: list[str]

    def describe(self, threads: int) -> str:
        return subprocess.check_output([self.workloads, "--describe", str(threads)], text=True).strip()

    def microseconds(self, name: str, threads: int) -> float:
        if name != "compile_xor":
            return float(subprocess.check_output([self.workloads, str(threads), name], text=True).split()[1])
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            compile_program(self.xor_source, self.flags, Path(folder) / "xor")
            return (time.perf_counter() - start) * 1e6


@dataclass(frozen=True)
class NumPy:
    """The peer for int64_product, in libtorch's environment."""

    python: Path
    script: Path

    def microseconds(self, _name: str, _threads: int) -> float:
        return float(subprocess.check_output([self.python, self.script], text=True))


def install_libtorch(prefix: Path) -> str:
    """Makes a conda environment with libtorch unless it is there, and returns the name of its exact build."""
    record = "conda-meta/pytorch-cpu-*.json"
    if not any(prefix.glob(record)):
        conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
        if conda is None:
            sys.exit("libtorch comes from conda-forge: put micromamba, mamba or conda on the PATH.")
        print(f"Installing libtorch into {prefix}", file=sys.stderr)
        command = [conda, "create", "--yes", "--prefix", str(prefix), "--override-channels", "--channel", "conda-forge"]
        subprocess.run([*command, "pytorch-cpu", "numpy"], stdout=sys.stderr, check=True)
    return next(prefix.glob(record)).stem


def prepare_libtorch(root: Path, cache: Path) -> Library:
    prefix = cache / "libtorch"
    version = install_libtorch(prefix)
    flags = [f"-isystem{prefix}/include", f"-isystem{prefix}/include/torch/csrc/api/include"]
    flags += [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-ltorch", "-ltorch_cpu", "-lc10"]

    source = root / "benchmarks/peer/libtorch_workloads.cpp"
    inputs = [version, subprocess.check_output([COMPILER, "--version"], text=True), *flags]
    inputs += [source.read_text(), (root / "benchmarks/harness.h").read_text()]
    program = cache / "peers" / f"libtorch_workloads-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]}"
    if not program.exists():
        print("Compiling libtorch's workloads", file=sys.stderr)
        program.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=program.parent) as folder:
            compile_program(source, flags, Path(folder) / "program")
            (Path(folder) / "program").replace(program)
    return Library(program, root / "benchmarks/peer/libtorch_xor.cpp", flags)


def duration(microseconds: float) -> str:
    for unit, scale in [("s", 1e6), ("ms", 1e3), ("us", 1)]:
        if microseconds >= scale:
            return f"{microseconds / scale:#.4g} {unit}"
    return f"{microseconds * 1e3:.1f} ns"


def report(name: str, rounds: list[tuple[float, float]], target: float | None) -> bool:
    """Prints a row from each round's times on reel and on libtorch, and returns whether the target holds."""
    ours, theirs = (min(times) for times in zip(*rounds, strict=True))
    ratios = [peer / own for own, peer in rounds]
    holds = target is None or theirs / ours >= target
    verdict = ("", "") if target is None else (f"{target:g}x", "holds" if holds else "MISSED")
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    row = ROW.format(name, duration(ours), duration(theirs), f"{theirs / ours:.2f}x", spread, *verdict)
    print(row.rstrip(), flush=True)
    return holds


def report_serving(program: Path, target: float) -> bool:
    lines = subprocess.check_output([program], text=True).splitlines()
    figures = {name: float(value) for name, value in map(str.split, lines)}
    for form in ["session", "eager"]:
        times = ", ".join(f"p{percent} {duration(figures[f'{form}_p{percent}'])}" for percent in ["50", "99", "99.9"])
        print(f"infer_mlp latency, {form}: {times}")
    holds = figures["two_threads"] >= target
    verdict = "holds" if holds else "MISSED"
    print(f"infer_mlp, two threads on one session: {figures['two_threads']:.2f}x one's; target {target:g}x {verdict}")
    return holds


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def main(root: Path, build: Path, cache: Path, arguments: list[str]) -> int:
    targets: dict[str, float] = tomllib.loads((root / "benchmarks/targets.toml").read_text())
    parser = argparse.ArgumentParser(prog="scripts/bench", add_help=False)
    parser.add_argument("--threads", type=positive, default=1, metavar="N")
    parser.add_argument("--rounds", type=positive, default=3, metavar="N")
    parser.add_argument("names", nargs="*", metavar="NAME")
    options = parser.parse_intermixed_args(arguments)
    if unknown := [name for name in options.names if name not in targets]:
        parser.error(f"no workload '{unknown[0]}'. There are: {' '.join(targets)}")

    reel_flags = [f"-I{build}/include", f"-L{build}", "-lreel"]
    reel = Library(build / "benchmarks/workloads", root / "tests/api/xor.cpp", reel_flags)
    libtorch = prepare_libtorch(root, cache)
    numpy = NumPy(cache / "libtorch/bin/python", root / "benchmarks/peer/numpy_int64_product.py")
    threads = options.threads
    print(reel.describe(threads), libtorch.describe(threads), sep="\n")
    print(f"Rounds: {options.rounds}. Times are the best round's; the range is that of each round's own speed-up.\n")
    print(ROW.format("workload", "reel", "libtorch", "speed-up", "range", "target", "").rstrip(), flush=True)

    graph_targets = tomllib.loads((root / "benchmarks/graph_targets.toml").read_text())
    held = []
    against_eager = {}
    for name in options.names or targets:
        if name == "int64_product":
            pairs = [(reel.microseconds(name, threads), numpy.microseconds(name, 1)) for _ in range(options.rounds)]
            held.append(report(f"{name}, NumPy", pairs, targets[name] if threads == 1 else None))
            continue
        runs = [(reel, name), (libtorch, name)] + ([] if name == "compile_xor" else [(reel, f"{name}/captured")])
        rounds = [[library.microseconds(run, threads) for library, run in runs] for _ in range(options.rounds)]
        held.append(report(name, [(times[0], times[1]) for times in rounds], targets[name] if threads == 1 else None))
        if len(runs) == 3:
            target = graph_targets["over_libtorch"].get(name) if threads == 1 else None
            held.append(report(runs[2][1], [(times[2], times[1]) for times in rounds], target))
            against_eager[name] = [(times[2], times[0]) for times in rounds]

    if against_eager:
        print("\n" + ROW.format("workload", "captured", "eager", "speed-up", "range", "target", "").rstrip())
    held += [report(name, pairs, graph_targets["over_eager"]) for name, pairs in against_eager.items()]
    if "infer_mlp" in against_eager:
        print()
        held.append(report_serving(build / "benchmarks/serving", graph_targets["two_threads"]))
    return 0 if all(held) else 1


if __name__ == "__main__":
    try:
        sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:]))
    except subprocess.CalledProcessError as error:
        print(f"scripts/bench: {error.cmd[0]} ended with status {error.returncode}", file=sys.stderr)
        sys.exit(2)
