"""Holds the public headers to api.txt, the list of what has been released.

Usage: check_api.py [--write]

With REEL_RECORD=1, what is new is added to the list. --write makes the list anew, and so accepts a break.

The list comes from the headers' text, so no compiler, flag or optional part changes it. check_exports.py ties the
libraries' symbols to the same headers.
"""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIST = Path(__file__).with_name("api.txt")
# Their headers are not installed.
PRIVATE_FOLDERS = {"cpu", "gpu", "cuda", "opencl", "tests", "examples", "benchmarks", "build"}

LITERAL = r""""(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\])'"""
TOKEN = re.compile(rf"{LITERAL}|\b(?:public|protected|private):|[(){{}};]")
CLASS = re.compile(r"(?:template <.*> |typedef )?(class|struct) (\w+)(?: final)?(?: : .*)?")
ENUM = re.compile(r"enum(?: class (\w+))?(?: : .*)?")


@dataclass
class Scope:
    name: str
    access: str = "public"
    is_class: bool = False
    fields: int = 0


def is_function(declaration):
    if re.search(r"\boperator\b", declaration):
        return True
    while (shorter := re.sub(r"<[^<>]*>", "", declaration)) != declaration:
        declaration = shorter
    return bool(re.match(r"[^=(]*\((?!\*)", declaration))


def without_parameter_names(declaration):
    start, bracket, rest = declaration.partition("(")
    return start + bracket + re.sub(r"(?<!const)(?<=[\w&*>.]) [a-z_]\w*(?=[,)]| =)", "", rest)


def enumerators(body):
    values = {}
    value = -1
    for item in filter(None, map(str.strip, body.split(","))):
        name, _, given = item.partition(" = ")
        value = values[given] if given in values else int(given or value + 1)
        values[name] = value
    return [f"{name} = {value}" for name, value in values.items()]


def end_of_braces(text, start):
    depth = 0
    for token in TOKEN.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth == 0:
            return token.end()
    raise ValueError(f"unbalanced braces: {text[start : start + 80]}")


def declarations(header):
    """A line for each public item in a header's text, with all that its users can depend on."""
    text = re.sub(rf"({LITERAL})|//[^\n]*|/\*(?s:.*?)\*/|\[\[\w+\]\]", lambda found: found[1] or "", header)
    # The minor version rises with each addition.
    lines = [re.sub(r"(?<=_MINOR) .*", "", line).strip() for line in re.findall(r"(?m)^#define \w+[ (].*", text)]
    text = re.sub(r"(?m)^#.*", "", text)
    scopes = []

    def add(item, *inner):
        names = "::".join(filter(None, [*(scope.name for scope in scopes), *inner]))
        if "detail" not in names.split("::") and all(scope.access != "private" for scope in scopes):
            protected = "protected " if scopes and scopes[-1].access == "protected" else ""
            lines.append(f"{names or 'C'}: {protected}{item}")

    def add_declaration(item):
        item = re.sub(r"(?<=\)) : .*| = default$", "", item)
        if not item or re.search(r"^(friend .*|(class|struct) \w+|enum .*)$| (override|= delete)$", item):
            return
        if scopes and scopes[-1].is_class and not is_function(item) and not re.match("using |static ", item):
            # Its place matters to braces, and to programs that have been compiled.
            item = f"field {scopes[-1].fields:02}, {item}"
            scopes[-1].fields += 1
        add(without_parameter_names(item))

    start = position = depth = 0
    while token := TOKEN.search(text, position):
        position = token.end()
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth > 0 or token[0][0] in ")\"'":
            continue
        head = re.sub(r"(?<=\() | (?=[,)])", "", " ".join(text[start : token.start()].split()))
        if token[0] == ";":
            add_declaration(head)
        elif token[0] == "}":
            if scopes.pop().is_class:
                position = text.index(";", position) + 1
        elif token[0] != "{":
            scopes[-1].access = token[0][:-1]
        elif head.startswith(("namespace ", "extern ")):
            scopes.append(Scope(head.removeprefix("namespace ").removeprefix('extern "C"')))
        elif found := CLASS.fullmatch(head):
            add(head)
            scopes.append(Scope(found[2], "public" if found[1] == "struct" else "private", is_class=True))
        else:
            position = end_of_braces(text, token.start())
            if found := ENUM.fullmatch(head):
                if found[1]:
                    add(head)
                for item in enumerators(text[token.end() : position - 1]):
                    add(item, found[1])
            elif text[position:].lstrip()[0] in ",;{":
                continue  # an initialiser, not a body
            else:
                add_declaration(head)
        start = position
    return lines


def public_api():
    lines = set()
    folders = [path for path in ROOT.iterdir() if path.name not in PRIVATE_FOLDERS and any(path.glob("*.cpp"))]
    for path in (header.relative_to(ROOT) for folder in folders for header in folder.rglob("*.h")):
        if "internal" not in path.parts:
            lines |= {f"#include <reel/{path}>", *declarations((ROOT / path).read_text())}
    return lines


def main(*options):
    if options not in [(), ("--write",)]:
        return __doc__
    found = public_api()
    listed = found if options else set(LIST.read_text().splitlines())
    if options or os.environ.get("REEL_RECORD") == "1":
        listed = listed | found
        LIST.write_text("".join(f"{line}\n" for line in sorted(listed)))
    for line in sorted(listed ^ found):
        print("new:" if line in found else "changed or gone:", line)
    if listed - found:
        print("That breaks programs that use it. If it must: python3 tests/exports/check_api.py --write")
    elif found - listed:
        print("To release it: REEL_RECORD=1 python3 tests/exports/check_api.py")
    return 1 if listed != found else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
