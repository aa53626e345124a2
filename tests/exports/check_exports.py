"""Holds each shared library's exports to what Clang finds declared in the public headers.

Usage: check_exports.py MANIFEST CLANG [FLAG...]
"""

import json
import re
import subprocess
import sys
from pathlib import Path


def output(*command, text_in=None):
    return subprocess.run(command, input=text_in, stdout=subprocess.PIPE, text=True, check=True).stdout


def demangled(names):
    """Which also makes one name of a constructor's several."""
    text = output("c++filt", text_in="".join(f"{name}\n" for name in names))
    # GNU's tool cannot read the constraints that Clang writes into a template's name.
    if re.search(r"(?m)^_ZN4reel", text):
        text = output("llvm-cxxfilt-19", text_in=text)
    return text.splitlines()


def symbols(*arguments):
    """The kind, name and version of each symbol that nm lists."""
    rows = re.findall(r"(?m)^[0-9a-f ]+ ([B-Za-z]) ([^@\s]+)@*(\S*)$", output("nm", *arguments))
    names = demangled(row[1] for row in rows)
    return [(kind, name, version) for (kind, _, version), name in zip(rows, names, strict=True)]


def qualified_name(symbol):
    """The name of a function or class, with no types around it."""
    symbol = re.sub(r"\[abi:\w+\]|(?<=operator)[^\w (]+", "", symbol)
    while (shorter := re.sub(r"<[^<>]*>", "", symbol)) != symbol:
        symbol = shorter
    return symbol.partition("(")[0].split()[-1]


def scope(symbol):
    return qualified_name(symbol).rpartition("::")[0]


def needing_a_symbol(tree):
    """The functions in Clang's dump that a header declares and leaves to a library."""
    declared, defined = set(), set()

    def visit(node):
        children = node.get("inner", [])
        if node["kind"] in ("NamespaceDecl", "CXXRecordDecl"):
            access = "private" if node.get("tagUsed") == "class" else "public"
            for child in children:
                access = child["access"] if child["kind"] == "AccessSpecDecl" else access
                if access != "private":
                    visit(child)
        elif "mangledName" in node and node["kind"] != "VarDecl":
            is_whole = node.keys() & {"isImplicit", "pure", "explicitlyDeleted", "explicitlyDefaulted"}
            has_body = any(child.get("kind") == "CompoundStmt" for child in children)
            (defined if is_whole or has_body else declared).add(node["mangledName"])

    for dump in re.findall(r"(?ms)^\{.*?^\}", tree):
        visit(json.loads(dump))
    return {name for name in demangled(declared - defined) if name.startswith("reel")}


def main(manifest, *clang):
    libraries = [[field.split(";") for field in line.split("\t")] for line in Path(manifest).read_text().splitlines()]
    source = "".join(f'#include "{header}"\n' for _, _, headers in libraries for header in headers)
    dump = ["-std=c++20", "-w", "-fsyntax-only", "-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=reel"]
    tree = output(*clang, *dump, "-xc++", "-", text_in=source)
    declared = set(demangled(set(re.findall(r'"mangledName": "(\w+)"', tree))))
    scopes = {scope(name) for name in declared}
    templates = set(re.findall(r'"kind": "FunctionTemplateDecl",(?s:.*?)"name": "(\w+)"', tree))
    classes = set(re.findall(r'"name": "(\w+)",\s+"tagUsed": "\w+",\s+"completeDefinition"', tree))
    functions = {qualified_name(name) for name in declared}

    def is_public(kind, name):
        if name.startswith(("typeinfo ", "vtable ")):
            namespace, _, plain = qualified_name(name).rpartition("::")  # a class need have no member
            return qualified_name(name) in scopes or (namespace in scopes and plain in classes)
        if kind in "Wu" and "<" in name:  # an instance of a template, which the headers need not spell out
            plain = qualified_name(name)
            return plain in functions or (scope(name) in scopes and plain.rpartition("::")[2] in templates)
        return name.removeprefix("non-virtual thunk to ") in declared

    imported = {name for (file,), _, _ in libraries for _, name, _ in symbols("-D", "--undefined-only", file)}
    lent = {qualified_name(name) for name in imported}
    lent |= {owner for name in imported if re.search(r"::[A-Z]\w*$", owner := scope(name))}

    problems = []
    missing = needing_a_symbol(tree)
    if not {"reel::relu(reel::Tensor const&)", "reel::Tensor::clone() const", "reel_version"} <= missing:
        problems.append("Clang's dump of the headers was misread")
    for (file,), objects, _ in libraries:
        library = Path(file).name
        exports = symbols("-D", "--defined-only", file)
        for kind, name, version in exports:
            if version.startswith("REEL_PRIVATE_"):
                if not {qualified_name(name), scope(name)} & lent:
                    problems.append(f"{library} exports {name} for reel's other libraries, and none uses it")
            elif not is_public(kind, name):
                problems.append(f"{library} exports {name}, which no public header declares")

        defined = symbols("--defined-only", "--extern-only", *(path for path in objects if path.endswith(".o")))
        needed = {name for kind, name, _ in defined if kind in "BDRT" and name in declared}
        if library.startswith("libreel.so"):
            needed |= {name for kind, name, _ in defined if name.startswith("typeinfo for ") and is_public(kind, name)}
        public = {name for _, name, version in exports if not version.startswith("REEL_PRIVATE_")}
        problems += (f"{library} does not export {name}" for name in sorted(needed - public))
        missing -= public
        if not needed:
            problems.append(f"{library} seems to define nothing public")
        dynamic = output("readelf", "--dynamic", file)
        if not re.search(r"\(SONAME\).*\.so\.0\]", dynamic):
            problems.append(f"{library} lacks a soname that ends in .so.0")
        if library.startswith("libreel.so") and "NODELETE" not in dynamic:
            problems.append(f"{library} could be unloaded under its own threads")
        print(f"{library}: {len(exports)} symbols exported, of {len({name for _, name, _ in defined})} names")
    problems += (f"no library exports {name}, which a public header declares" for name in sorted(missing))
    print(*problems, sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
