"""Compiles the C, C++ and diff blocks of the Markdown pages, with errors at the pages' own lines.

Usage: samples.py ROOT INCLUDE_FOLDER

CONTRIBUTING.md describes the HTML comments that give a sample its context.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from pages import Block, Page, line_at, pages_of, remark_above

COMPILERS = {
    ".cpp": [os.environ.get("CXX", "c++"), "-std=c++20"],
    ".c": [os.environ.get("CC", "cc"), "-std=c99"],
}
PRELUDES = {
    "cpp": "#include <reel/reel.h>\n#include <iostream>\n#include <memory>\n#include <thread>\n"
    "using namespace reel;\nTensor x, y;\nnn::Sequential model;\n",
    "c": "#include <reel/reel_c.h>\n",
}
NOT_COMPILED = {"cmake", "json", "python", "sh", "text"}
INCLUDE = re.compile(r"(?m)^ *#include .*$")

# Texts by path. They are written to a folder where they hide the project's files, and all but headers are compiled.
Unit = dict[str, str]


class PageError(Exception):
    def __init__(self, page: Page, line: int, problem: str) -> None:
        super().__init__(f"{page.name}:{line}: {problem}")


@dataclass
class Sample:
    language: str
    context: str  # code at file scope, with ... in the sample's place
    code: str

    def is_program(self) -> bool:
        return re.search(r"(?m)^int main\(", self.code) is not None

    def extend(self, code: str) -> None:
        """A program gets the code at the end of `main`, which is its last function."""
        self.code = self.code.rstrip().removesuffix("}") + code + "}\n" if self.is_program() else self.code + code


def located(page: Page, line: int, code: str) -> str:
    return f'\n#line {line} "{page.name}"\n{code}'


def table_samples(page: Page) -> Iterator[Block]:
    """Each piece of code in the last column of a table that has a `given:` above it."""
    for table in re.finditer(r"(?m)(?:^\|.*\n)+", page.prose):
        remark = remark_above(page.prose, table.start())
        if remark.startswith("given:"):
            cells = (row.split(" | ")[-1] for row in table[0].splitlines())
            rows = ("".join(f"{{ {code}; }}" for code in re.findall(r"`([^`]+)`", cell)) for cell in cells)
            yield Block(line_at(page.prose, table.start()), "cpp", "\n".join(rows) + "\n", remark)


def samples_of(page: Page) -> list[Sample]:
    samples: list[Sample] = []
    for block in [*page.blocks(), *table_samples(page)]:
        if block.language in NOT_COMPILED or block.language == "diff":
            continue
        if block.language not in PRELUDES:
            known = ", ".join(sorted({*PRELUDES, "diff", *NOT_COMPILED}))
            raise PageError(page, block.line - 1, f"a block's language must be one of {known}")
        code = located(page, block.line, block.text)
        kind, _, hidden = block.remark.partition(":")
        hidden = located(page, block.line - 2 - hidden.count("\n"), hidden)
        if kind == "continues" and samples:
            samples[-1].extend(code)
        elif kind == "within" and "..." in hidden:
            samples.append(Sample(block.language, hidden, code))
        elif kind in ("", "given"):
            head = f"auto sample_{block.line}()" if block.language == "cpp" else f"void sample_{block.line}(void)"
            samples.append(Sample(block.language, f"{head} {{{hidden}\n{{ ... }}}}", code))
        else:
            raise PageError(page, block.line - 2, "a sample's comment must be given:, within: with ..., or continues")
    return samples


def fragments_together(samples: list[Sample], language: str) -> str:
    includes, parts = [], []
    for number, sample in enumerate(samples):
        part = sample.context.replace("...", sample.code, 1)
        includes += INCLUDE.findall(part)
        part = INCLUDE.sub("", part)
        parts.append(f"namespace part_{number} {{ {part}\n}}" if language == "cpp" else part)
    return PRELUDES[language] + "\n".join([*includes, *parts]) + "\n"


def patched(page: Page, block: Block, text: str) -> str:
    """The text with a diff's lines added. They follow its lines of context, which must be there exactly once."""
    lines = block.text.splitlines(keepends=True)[1:]
    context = "".join(line[1:] or "\n" for line in lines if not line.startswith("+"))
    added = [line[1:] for line in lines if line.startswith("+")]
    kept = len(lines) - len(added)
    if any(line.startswith("+") for line in lines[:kept]) or text.count(context) != 1:
        raise PageError(page, block.line, "a diff must start with lines that its file has once, and then only add")
    before, after = text.split(context)
    return before + context + located(page, block.line + 1 + kept, "".join(added)) + after


def units_of(root: Path, page: Page) -> Iterator[Unit]:
    samples = samples_of(page)
    for language in PRELUDES:
        own = [sample for sample in samples if sample.language == language]
        yield from ({f"program.{language}": sample.code} for sample in own if sample.is_program())
        if fragments := [sample for sample in own if not sample.is_program()]:
            yield {f"fragments.{language}": fragments_together(fragments, language)}
    changes: Unit = {}
    for block in page.blocks():
        if block.language == "diff":
            name = block.text.partition("\n")[0].removeprefix("+++ ")
            if not (root / name).is_file():
                raise PageError(page, block.line, "a diff must start with +++ and one of the project's files")
            text = changes.get(f"reel/{name}") or (root / name).read_text(encoding="utf-8")
            changes[f"reel/{name}"] = patched(page, block, text)
    if changes:
        yield changes


def errors_in(unit: Unit, folders: list[Path]) -> str:
    with tempfile.TemporaryDirectory() as name:
        paths = [Path(name, file) for file in unit]
        for path, text in zip(paths, unit.values(), strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        flags = ["-fsyntax-only", "-pedantic-errors", *(f"-I{folder}" for folder in [name, *folders])]
        runs = (
            subprocess.run([*COMPILERS[path.suffix], *flags, path], capture_output=True, text=True, check=False)
            for path in paths
            if path.suffix in COMPILERS
        )
        return "".join(run.stderr or f"{run.args[0]} failed\n" for run in runs if run.returncode != 0)


def main(root: Path, include_folder: Path) -> int:
    os.chdir(root)  # where a compiler finds the pages' lines to show
    units, problems, count = [], [], 0
    for page in pages_of(root):
        try:
            units += list(units_of(root, page))
        except PageError as error:
            problems.append(str(error))
        count += sum(block.language not in NOT_COMPILED for block in [*page.blocks(), *table_samples(page)])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        problems += filter(None, pool.map(lambda unit: errors_in(unit, [include_folder, root]), units))
    print(*problems, f"{count} samples, {len(problems)} problems", sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit(main(*(Path(argument).resolve() for argument in sys.argv[1:])))
