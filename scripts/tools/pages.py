"""Reads the project's Markdown pages, as far as the checks of links and samples need."""

import re
from dataclasses import dataclass
from pathlib import Path

FENCE = re.compile(r"(?ms)^( *)(```+|~~~+)([^\n]*)\n(.*?)^\1\2 *$")


@dataclass(frozen=True)
class Block:
    line: int  # of the first line inside the fence
    language: str
    text: str
    remark: str  # the HTML comment just above it


class Page:
    def __init__(self, root: Path, path: Path) -> None:
        self.path = path
        self.name = path.relative_to(root).as_posix()
        self.text = path.read_text(encoding="utf-8")
        # Without its blocks of code, but with the same lines.
        self.prose = FENCE.sub(lambda fence: "(code)" + "\n" * fence[0].count("\n"), self.text)

    def blocks(self) -> list[Block]:
        return [
            Block(
                line_at(self.text, fence.start(4)), fence[3].strip(), fence[4], remark_above(self.text, fence.start())
            )
            for fence in FENCE.finditer(self.text)
        ]


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def remark_above(text: str, offset: int) -> str:
    before = text[:offset].rstrip()
    return before.rpartition("<!--")[2].removesuffix("-->").strip() if before.endswith("-->") else ""


def pages_of(root: Path) -> list[Page]:
    return [Page(root, path) for path in [*sorted(root.glob("*.md")), *sorted(root.glob("docs/*.md"))]]
