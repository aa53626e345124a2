"""Checks that the Markdown pages' relative links lead to files and headings, and that README.md links every page.

Usage: links.py ROOT
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pages import Page, line_at, pages_of

CODE = re.compile(r"`[^`]*`")
LINK = re.compile(r"\]\(([^)\s]*)[^)]*\)|(?m:^\[[^]]+\]: *(\S+))")


def anchors_of(page: Page) -> set[str]:
    """As GitHub names them."""
    counts = Counter(
        re.sub(r"[^\w -]", "", LINK.sub("", heading).strip().lower()).replace(" ", "-")
        for heading in re.findall(r"(?m)^#+ (.*)", page.prose)
    )
    return {f"{name}-{i}" if i else name for name, count in counts.items() for i in range(count)}


def links_of(page: Page) -> Iterator[tuple[int, str]]:
    prose = CODE.sub(lambda code: "\n" * code[0].count("\n"), page.prose)
    for link in LINK.finditer(prose):
        target = link[1] or link[2] or ""
        if not urlsplit(target).scheme:
            yield line_at(prose, link.start()), target


def main(root: Path) -> int:
    pages = pages_of(root)
    anchors = {page.path: anchors_of(page) for page in pages}
    listed = {root / "README.md"}
    problems, count = [], 0
    for page in pages:
        for line, target in links_of(page):
            count += 1
            name, _, anchor = unquote(target).partition("#")
            file = (page.path.parent / name).resolve() if name else page.path
            if page.name == "README.md":
                listed.add(file)
            if not file.exists() or not file.is_relative_to(root):
                problems.append(f"{page.name}:{line}: the project has no file {name}")
            elif anchor and anchor not in anchors.get(file, ()):
                problems.append(f"{page.name}:{line}: {file.name} has no heading #{anchor}")
    problems += [f"{page.name}:1: README.md does not link to this page" for page in pages if page.path not in listed]
    print(*problems, f"{count} links, {len(problems)} problems", sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]).resolve()))
