"""Has Doxygen write the API reference, from copies of the public headers with their comments spelt as it needs them.

Usage: reference.py ROOT OUTPUT_FOLDER

In the headers, a comment covers the declarations under it up to a blank line, a plain comment at the top describes the
file, and one between blank lines is a note on all of its section. The copies repeat each where it holds, and keep the
lines' numbers.
"""

import itertools
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from includes import C_HEADER, LAYERS, OUTER_PARTS, STD_HANDLES, is_public

SETTINGS = Path(__file__).with_name("Doxyfile")
MOVED = {PurePosixPath("runtime/reel.h"): "reel.h", C_HEADER: "reel_c.h"}
SECTION_TITLE = re.compile(r"^[^.:,;]{1,32}\.(?: |$)")


def with_cpp_comments(text: str) -> str:
    """The C header, commented as the others are."""

    def respelt(comment: re.Match[str]) -> str:
        before, words = comment[1], comment[2]
        if before.strip():
            return f"{before}///< {' '.join(words.split())}" + "\n" * words.count("\n")
        mark = "//" if comment.start() == 0 or words.startswith((" ----", " NOLINT")) else "///"
        lines = re.split(r"\n *\*?", re.sub(r" ----(.*) ----", r"\1.", words))
        return "\n".join(f"{before}{mark}{line}".rstrip() for line in lines)

    return re.sub(r"(?m)^([^\n]*?)/\*((?s:.*?))\*/", respelt, text)


def runs_of(lines: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Consecutive lines that start with the same kind of comment, or with none."""

    def kind_of(line: str) -> str:
        mark = re.match(r" *(///(?!<)|//(?!/| NOLINT| clang-format))", line)
        return mark[1] if mark else ""

    return ((kind, list(run)) for kind, run in itertools.groupby(lines, kind_of))


def first_paragraph(comment: list[str]) -> str:
    return " ".join(itertools.takewhile(bool, (line.strip().lstrip("/").strip() for line in comment)))


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


def without_deleted(text: str) -> str:
    """A deleted overload only stops a mistake."""
    deleted = r"(?m)^(?: *///.*\n)*(?: *template <.*\n(?: *requires.*\n)?)?.* = delete;.*$"
    return re.sub(deleted, lambda found: "\n" * found[0].count("\n"), text)


def with_file_comment(lines: list[str]) -> list[str]:
    if not lines[0].startswith("//"):
        return lines
    head = next(runs_of(lines))[1]
    rest = lines[len(head) :]
    rest.remove("")  # makes room for the command
    return ["/// @file", *(f"/{line}" for line in head), *rest]


def with_comments_repeated(lines: list[str]) -> list[str]:
    result: list[str] = []
    shared: dict[int, str] = {}  # each by its indentation
    notes: dict[int, str] = {}
    for kind, run in runs_of(lines):
        if kind == "///":
            shared[indent_of(run[0])] = first_paragraph(run)
        elif kind == "//" and not (result[-1] + lines[len(result) + len(run)]).strip():
            notes[indent_of(run[0])] = SECTION_TITLE.sub("", first_paragraph(run))
        for line in run:
            margin, previous = indent_of(line), result[-1] if result else ""
            if not line.strip():
                shared.clear()
            elif not kind:
                notes = {depth: note for depth, note in notes.items() if depth <= margin and "namespace" not in line}
            added = []
            follows_code = previous.partition("//")[0].rstrip().endswith((";", "}"))
            if not kind and re.match(r" *[\w~[]", line) and (follows_code or previous.strip()[:2] in ("", "//")):
                added += [shared[margin]] if follows_code and margin in shared and "///<" not in line else []
                added += [f"@note {notes[margin]}"] if notes.get(margin) else []
            result.append(f"/** {' '.join(added)} */ {line}" if added else line)
    return result


def for_doxygen(text: str) -> str:
    return "\n".join(with_comments_repeated(with_file_comment(without_deleted(text).split("\n"))))


def main(root: Path, output: Path) -> int:
    if shutil.which("doxygen") is None:
        sys.exit("Doxygen is not installed.")
    names = (
        PurePosixPath(path.relative_to(root)) for part in [*LAYERS, *OUTER_PARTS] for path in (root / part).rglob("*.h")
    )
    headers = sorted({name for name in names if is_public(name)} - {STD_HANDLES})
    with tempfile.TemporaryDirectory() as folder:
        origins = {}
        for name in headers:
            text = (root / name).read_text(encoding="utf-8")
            copy = Path(folder, "reel", MOVED.get(name, name))
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(for_doxygen(with_cpp_comments(text) if name == C_HEADER else text), encoding="utf-8")
            origins[str(copy)] = str(name)
        shutil.copy(SETTINGS.with_name("reference.dox"), folder)
        run = subprocess.run(["doxygen", SETTINGS], cwd=folder, stderr=subprocess.PIPE, text=True, check=False)
        problems = re.sub(r"(?m)^/[^:\n]+", lambda path: origins.get(path[0], path[0]), run.stderr)
        if run.returncode != 0 or problems:
            print(problems or "doxygen failed")
            return 1
        shutil.rmtree(output, ignore_errors=True)
        shutil.move(Path(folder, "html"), output)
    print(f"{len(headers)} headers, in {output / 'index.html'}")
    return 0


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
