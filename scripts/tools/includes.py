"""Checks that includes point down the layers, and that public headers stay light.

Usage: includes.py ROOT
"""

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# What each part of the library may include besides itself.
LAYERS: dict[str, set[str]] = {
    "core": set(),
    "cpu": {"core"},
    "gpu": {"core"},
    "cuda": {"core", "gpu"},
    "opencl": {"core", "gpu"},
    "autograd": {"core"},
    "optim": {"core", "autograd"},
    "graph": {"core"},
    "io": {"core", "graph"},
    "data": {"core", "graph", "io"},
    "nn": {"core", "autograd", "optim", "graph", "io", "data"},
    "debug": {"core", "autograd", "io", "nn"},
}
LAYERS["runtime"] = set(LAYERS) | {"ml", "plot"}
BACK_ENDS = {"cpu", "gpu", "cuda", "opencl"}
# These see the rest only as a user does. Tests may include anything.
OUTER_PARTS = {"ml", "plot", "distributed", "capi", "repl"}
PROGRAMS = {"examples", "benchmarks"}

# Each of these would add a noticeable share to the compile time of every user's program.
HEAVY_HEADERS = {
    *("algorithm", "chrono", "execution", "filesystem", "format", "random", "ranges", "regex"),
    *("fstream", "iomanip", "iostream", "istream", "locale", "ostream", "sstream"),
    *("condition_variable", "future", "mutex", "shared_mutex", "thread"),
    *("functional", "memory"),
}
# It stands in for the last two, and alone may name them or their parts.
STD_HANDLES = PurePosixPath("core/std_handles.h")
C_HEADER = PurePosixPath("capi/reel_c.h")

# Highway's kernels include themselves through a macro.
INCLUDE = re.compile(r'\s*#\s*(?:include|define\s+HWY_TARGET_INCLUDE)\s*([<"])([^>"]+)[>"]')
SOURCE_SUFFIXES = {".c", ".cpp", ".h", ".cu", ".inc"}


def is_public(file: PurePosixPath) -> bool:
    installed_folders = (LAYERS.keys() - BACK_ENDS) | OUTER_PARTS
    return file.suffix == ".h" and file.parts[0] in installed_folders and "internal" not in file.parts


def resolve(file: PurePosixPath, name: str, quoted: bool) -> PurePosixPath | None:
    """The project's file that an include names, or None for another project's."""
    if name == "reel/reel.h":
        return PurePosixPath("runtime/reel.h")
    if name == "reel/reel_c.h":
        return C_HEADER
    if name.startswith("reel/"):
        return PurePosixPath(posixpath.normpath(name.removeprefix("reel/")))
    return PurePosixPath(posixpath.normpath(file.parent / name)) if quoted else None


def broken_rule(file: PurePosixPath, name: str, quoted: bool) -> str | None:
    target = resolve(file, name, quoted)
    if file == C_HEADER:
        return None if name in ("stddef.h", "stdint.h") else "the C header includes only <stddef.h> and <stdint.h>"
    if target is None:
        is_standard = re.fullmatch(r"[a-z_]+", name)
        if is_public(file) and file != STD_HANDLES and (name in HEAVY_HEADERS or not is_standard):
            return "a public header includes only light standard headers and reel's own"
        return None
    if is_public(file) and not is_public(target):
        return "a public header may not include a private one"
    folder, other = file.parts[0], target.parts[0]
    if folder == other:
        return None
    if folder in LAYERS:
        return None if other in LAYERS[folder] else f"{folder} may not include {other}"
    return None if is_public(target) else f"{folder} may include only public headers"


def problems(file: PurePosixPath, text: str) -> Iterator[str]:
    if file.parts[0] not in LAYERS.keys() | OUTER_PARTS | PROGRAMS:
        yield f"{file}: its folder has no place in scripts/tools/includes.py"
        return
    for number, line in enumerate(text.splitlines(), 1):
        if (match := INCLUDE.match(line)) and (rule := broken_rule(file, match[2], match[1] == '"')):
            yield f"{file}:{number}: {match[2]}: {rule}"
        if is_public(file) and re.search(r"\bthread_local\b", line.partition("//")[0]):
            yield f"{file}:{number}: a public header may not use thread_local, which breaks in an interpreter"


def sources(root: Path) -> Iterator[Path]:
    for folder in sorted(root.iterdir()):
        is_build = folder.name == "build" or (folder / "CMakeCache.txt").exists()
        if not (is_build or folder.name == "tests" or folder.name.startswith(".")):
            yield from sorted(path for path in folder.rglob("*") if path.suffix in SOURCE_SUFFIXES)


def main(root: Path) -> int:
    files = list(sources(root))
    found = [
        problem
        for file in files
        for problem in problems(PurePosixPath(file.relative_to(root)), file.read_text(encoding="utf-8"))
    ]
    print(*found, f"{len(files)} files, {len(found)} problems", sep="\n")
    return 1 if found or not files else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
