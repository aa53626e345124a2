"""What the benchmark scripts share: the peers, which are installed and compiled once, and a row of results."""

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

ROOT = Path(__file__).resolve().parents[2]
BENCHMARKS = ROOT / "benchmarks"
OLDEST_LIBTORCH = (2, 13)  # left to itself, conda may give up a newer libtorch for a newer Python
COMPILER = [os.environ.get("CXX", "g++"), "-std=c++20", "-O2"]
ROW = "{:<20} {:>10} {:>10} {:>9} {:>16} {:>7}  {}"


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def compile_program(source: Path, flags: list[str], program: Path) -> float:
    """Returns the seconds that it took."""
    program.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=program.parent) as folder:
        start = time.perf_counter()
        command = [*COMPILER, str(source), *flags, "-o", f"{folder}/program"]
        subprocess.run(command, env=os.environ | {"CCACHE_DISABLE": "1"}, check=True)
        seconds = time.perf_counter() - start
        Path(folder, "program").replace(program)
    return seconds


def install_libtorch(prefix: Path) -> str:
    """Makes a conda environment with libtorch unless it is there, and returns the name of its exact build."""
    record = "conda-meta/pytorch-cpu-*.json"
    versions = [tuple(map(int, path.stem.split("-")[2].split(".")[:2])) for path in prefix.glob(record)]
    if max(versions, default=()) < OLDEST_LIBTORCH:
        conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
        if conda is None:
            sys.exit("libtorch comes from conda-forge: put micromamba, mamba or conda on the PATH.")
        print(f"Installing libtorch into {prefix}", file=sys.stderr)
        command = [conda, "create", "--yes", "--prefix", str(prefix), "--override-channels", "--channel", "conda-forge"]
        wanted = "pytorch-cpu>={}.{}".format(*OLDEST_LIBTORCH)
        subprocess.run([*command, wanted, "numpy"], stdout=sys.stderr, check=True)
    return next(prefix.glob(record)).stem


@dataclass(frozen=True)
class Peers:
    cache: Path

    @property
    def prefix(self) -> Path:
        return self.cache / "libtorch"

    def python(self) -> Path:
        """With PyTorch and NumPy."""
        install_libtorch(self.prefix)
        return self.prefix / "bin/python"

    def jax_python(self) -> Path:
        pins = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]["jax"]
        venv = self.cache / "jax-tools" / digest(install_libtorch(self.prefix), *pins)
        if not (venv / "complete").exists():
            say(f"Installing JAX into {venv}")
            # Debian's own Python is too old for the current JAX.
            subprocess.run([self.python(), "-m", "venv", "--clear", venv], stdout=sys.stderr, check=True)
            subprocess.run([venv / "bin/pip", "install", "--quiet", *pins], stdout=sys.stderr, check=True)
            (venv / "complete").touch()
        return venv / "bin/python"

    def compiler_caches(self) -> dict[str, str]:
        """The variables that keep what torch.compile and JAX compile for the next run."""
        return {
            "TORCHINDUCTOR_CACHE_DIR": str(self.cache / "inductor"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",  # or its workers would outlive their turn
            "JAX_COMPILATION_CACHE_DIR": str(self.cache / "xla"),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }

    def libtorch_flags(self) -> list[str]:
        include, lib = self.prefix / "include", self.prefix / "lib"
        flags = ["-DSWEEP_ON_LIBTORCH", f"-isystem{include}", f"-isystem{include}/torch/csrc/api/include"]
        return [*flags, f"-L{lib}", f"-Wl,-rpath,{lib}", "-ltorch", "-ltorch_cpu", "-lc10"]

    def place_for(self, source: Path) -> Path:
        """Where a program on libtorch is kept, until anything that it is made from changes."""
        files = [source]
        for file in files:
            for line in file.read_text().splitlines():
                if (
                    line.startswith('#include "')
                    and (header := (file.parent / line.split('"')[1]).resolve()) not in files
                ):
                    files.append(header)
        compiler = subprocess.check_output([COMPILER[0], "--version"], text=True)
        inputs = [install_libtorch(self.prefix), compiler, *self.libtorch_flags(), *map(Path.read_text, files)]
        return self.cache / "peers" / f"{source.stem}-{digest(*inputs)}"

    def on_libtorch(self, source: Path) -> Path:
        program = self.place_for(source)
        if not program.exists():
            say(f"Compiling {source.relative_to(ROOT)} on libtorch")
            compile_program(source, self.libtorch_flags(), program)
        return program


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
