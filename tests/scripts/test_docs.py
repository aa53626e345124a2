"""The checks of the docs, on small trees with planted faults."""

import shutil
import tempfile
import unittest
from pathlib import Path

from test_checks import run_tool, write

# Stands in for reel's headers, so that a sample compiles at once.
HEADERS = {
    "include/reel/reel.h": "namespace reel { struct Tensor {}; Tensor relu(Tensor); }\n"
    "namespace reel::nn { struct Sequential {}; }",
    "include/reel/reel_c.h": "int reel_count(int* count);",
    "include/iostream": "",
    "include/memory": "",
    "include/thread": "",
    "include/reel/core/a.h": "int one();\n",
    "core/a.h": "int one();\n",
    "core/a.cpp": "#include <reel/core/a.h>\nint one() { return 1; }\n",
}


def fenced(language, code, remark=None):
    return (f"<!-- {remark} -->\n" if remark else "") + f"```{language}\n{code}\n```\n\n"


class DocsTest(unittest.TestCase):
    def tree(self, files):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        write(folder, files)
        return folder


@unittest.skipUnless(shutil.which("c++") and shutil.which("cc"), "needs the compilers c++ and cc")
class Samples(DocsTest):
    def check(self, text):
        folder = self.tree(HEADERS | {"docs/a.md": "# A\n\n" + text})
        return run_tool("samples.py", folder, folder / "include")

    def test_accepts_each_form(self):
        page = [
            fenced("cpp", "Tensor a = relu(x);"),
            fenced("cpp", "relu(a);", "continues"),
            fenced("cpp", "Tensor a = relu(b);", "given: Tensor b;"),
            fenced("cpp", "Tensor f() { return own; }", "within: struct S { Tensor own; ... };"),
            fenced("cpp", "int main() {\n  int n = 1;\n}"),
            fenced("cpp", "return n;", "continues"),
            fenced("c", "reel_count(&n);", "given: int n;"),
            fenced("diff", "+++ core/a.h\n int one();\n+int two();"),
            fenced("diff", "+++ core/a.cpp\n #include <reel/core/a.h>\n+int three = one() + two();"),
            "<!-- given: -->\n\n| Theirs | Ours |\n|---|---|\n| `x.relu()` | `relu(x)`, `relu(y)` |\n\n",
            fenced("text", "not code"),
        ]
        self.assertEqual(self.check("".join(page)), (0, "10 samples, 0 problems\n"))

    def test_a_fault_is_reported_at_its_line(self):
        for text, line, words in [
            (fenced("cpp", "relu(x);\nrelu(x, y);"), 5, "relu"),
            (fenced("cpp", "Tensor a;") + fenced("cpp", "relu(a);"), 8, "declared"),
            (fenced("cpp", "relu(x);", "given: Nothing b;"), 3, "Nothing"),
            (fenced("cpp", "int main() { reel::Tensor x; }"), 4, "reel"),  # a program gets no prelude
            (fenced("cpp", "int main() {\n}") + fenced("cpp", "absent();", "continues"), 10, "absent"),
            (fenced("c", "reel_gone();"), 4, "reel_gone"),
            (fenced("c", "double d;\nreel_count(&d);"), 5, "incompatible"),
            (fenced("diff", "+++ core/a.cpp\n int one() { return 1; }\n+int n = two();"), 6, "two"),
            (fenced("diff", "+++ core/a.cpp\n int gone();\n+int n;"), 4, "lines that its file has once"),
            (fenced("diff", "+++ core/gone.cpp\n+int n;"), 4, "one of the project's files"),
            ("<!-- given: -->\n\n| A | B |\n|---|---|\n| `a` | `gelu(x)` |\n", 7, "gelu"),
            (fenced("", "relu(x);"), 3, "language"),
            (fenced("c++", "relu(x);"), 3, "language"),
            (fenced("cpp", "relu(x);", "skip"), 3, "comment"),
        ]:
            with self.subTest(text):
                status, output = self.check(text)
                self.assertEqual(status, 1)
                self.assertRegex(output, rf"docs/a\.md:{line}:.*{words}")


class Links(DocsTest):
    def check(self, text):
        pages = {
            "README.md": "[A](docs/a.md)\n" + text,
            "docs/a.md": "# `fit`, and *C*\n## Twice\n## Twice\n```sh\n# no\n```",
        }
        return run_tool("links.py", self.tree(pages))

    def test_accepts_files_and_headings(self):
        text = (
            "# Own\n[a](docs/a.md#fit-and-c) [b](docs/a.md#twice-1) [c](#own) [d](https://example.org/x) `x[i](gone)`"
        )
        self.assertEqual(self.check(text), (0, "4 links, 0 problems\n"))

    def test_names_each_fault(self):
        for link in ["[a](docs/b.md)", "![a](a.svg)", "[a](docs/a.md#no)", "[a](#twice)", "[a](..)", "[a]: gone.md"]:
            with self.subTest(link):
                status, output = self.check(link)
                self.assertEqual(status, 1)
                self.assertRegex(output, r"^README\.md:2: .* has no ")

    def test_the_readme_must_list_each_page(self):
        status, output = run_tool("links.py", self.tree({"README.md": "", "docs/a.md": ""}))
        self.assertEqual((status, output.splitlines()[0]), (1, "docs/a.md:1: README.md does not link to this page"))


@unittest.skipUnless(shutil.which("doxygen"), "needs Doxygen")
class Reference(DocsTest):
    def generate(self, declarations):
        header = f"// The file.\n#pragma once\n\nnamespace reel {{\n\n{declarations}\n\n}}  // namespace reel\n"
        folder = self.tree({"core/a.h": header, "core/internal/b.h": "namespace reel { int hidden(); }"})
        return *run_tool("reference.py", folder, folder / "out"), folder / "out/namespacereel.html"

    def test_comments_reach_all_that_they_cover(self):
        status, output, page = self.generate(
            "int before();\n\n// Title. A note.\n\n/// Shared words.\nint one();\nint two();\n\nint three();\n"
            "void stopped(bool) = delete;\nnamespace detail { int own(); }"
        )
        self.assertEqual(status, 0, output)
        details = page.read_text().split('class="memtitle"')[1:]
        found = [("Shared words" in each, "A note" in each) for each in details]
        self.assertEqual(found, [(False, False), (True, True), (True, True), (False, True)])

    def test_broken_markup_is_an_error_at_its_line(self):
        for comment in ["A <tag> here.", r"A \command here.", "See ::absent."]:
            with self.subTest(comment):
                status, output, page = self.generate(f"/// {comment}\nint one();")
                self.assertEqual((status, page.exists()), (1, False))
                self.assertIn("core/a.h:6: ", output)


if __name__ == "__main__":
    unittest.main()
