"""Runs clang-tidy in parallel on every file of a build, except those that have passed before with the same input.

Usage: tidy.py ROOT BUILD CACHE

A pass is remembered under a digest of the tool's version, its configuration, the file's flags, and the bytes of every
file that the preprocessor reads for it. Paths count from ROOT and BUILD, so checkouts share the cache.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

CLANG = "clang++-19"
CLANG_TIDY = "clang-tidy-19"
UNUSED_ENTRY_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Source:
    path: Path
    directory: Path
    flags: list[str]


@dataclass(frozen=True)
class Result:
    passed: bool
    cached: bool = False
    output: str = ""


def read_sources(build: Path) -> list[Source]:
    sources = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if "cmake_pch" in entry["file"]:
            continue
        flags = shlex.split(entry["command"])[1:]
        # Precompiled headers are g++'s own, and would hide a missing include.
        if "-Winvalid-pch" in flags:
            first = flags.index("-Winvalid-pch")
            del flags[first : first + 3]
        flags = [flag for flag in flags if flag != "-fpch-preprocess"]
        output = flags.index("-o")
        del flags[output : output + 2]
        flags.remove("-c")
        sources[entry["file"]] = Source(Path(entry["file"]), Path(entry["directory"]), flags)
    return list(sources.values())


def files_read(source: Source) -> list[Path] | None:
    """Every file that goes into a source, or None if it cannot be preprocessed."""
    command = [CLANG, *source.flags, "-w", "-M", "-MT", "target"]
    rule = subprocess.run(command, cwd=source.directory, capture_output=True, text=True, check=False)
    if rule.returncode != 0:
        return None
    names = re.findall(r"(?:\\[ #]|\S)+", rule.stdout.replace("\\\n", " "))[1:]
    return [source.directory / re.sub(r"\\([ #])", r"\1", name).replace("$$", "$") for name in names]


@functools.cache
def digest_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


class Linter:
    def __init__(self, root: Path, build: Path, cache: Path) -> None:
        self.root, self.build, self.cache = root, build, cache
        version = subprocess.check_output([CLANG_TIDY, "--version"], text=True)
        self.version = "".join(line for line in version.splitlines() if "version" in line)

    def key(self, source: Source) -> str | None:
        files = files_read(source)
        if files is None:
            return None
        folders = {folder for file in files if file.is_relative_to(self.root) for folder in file.parents}
        configs = [folder / ".clang-tidy" for folder in sorted(folders) if folder.is_relative_to(self.root)]
        files += filter(Path.exists, configs)
        lines = [self.version, digest_of(Path(__file__)), *source.flags]
        lines += (f"{file} {digest_of(file)}" for file in files)
        text = "\n".join(lines).replace(str(self.build), "<build>").replace(str(self.root), "<root>")
        return hashlib.sha256(text.encode()).hexdigest()

    def check(self, source: Source) -> Result:
        key = self.key(source)
        if key is not None and (self.cache / key).exists():
            (self.cache / key).touch()
            return Result(passed=True, cached=True)
        flags = [flag for flag in source.flags if flag != str(source.path)]
        command = [CLANG_TIDY, "--quiet", str(source.path), "--", *flags]
        run = subprocess.run(
            command, cwd=source.directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
        )
        if run.returncode != 0:
            return Result(passed=False, output=re.sub(r"(?m)^\d+ warnings? generated\.\n", "", run.stdout))
        if key is not None:
            (self.cache / key).touch()
        return Result(passed=True)


def forget_unused(cache: Path) -> None:
    for entry in cache.iterdir():
        if entry.stat().st_mtime < time.time() - UNUSED_ENTRY_SECONDS:
            entry.unlink(missing_ok=True)


def main(root: Path, build: Path, cache: Path) -> int:
    cache.mkdir(parents=True, exist_ok=True)
    linter = Linter(root, build, cache)
    # The largest go first, so that no core is left idle at the end.
    sources = sorted(read_sources(build), key=lambda source: -source.path.stat().st_size)
    results = []
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        for future in as_completed([pool.submit(linter.check, source) for source in sources]):
            results.append(future.result())
            print(results[-1].output, end="", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    forget_unused(cache)
    failed = sum(not result.passed for result in results)
    print(f"{len(results)} files, {sum(result.cached for result in results)} unchanged, {failed} with findings")
    return 1 if failed or not results else 0


if __name__ == "__main__":
    sys.exit(main(*(Path(folder).resolve() for folder in sys.argv[1:])) if len(sys.argv) == 4 else __doc__)
