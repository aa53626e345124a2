"""The checks behind scripts/lint, on small trees with planted faults."""

import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def run_tool(name, *arguments):
    command = [sys.executable, ROOT / "scripts/tools" / name, *arguments]
    run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    return run.returncode, run.stdout


class Includes(unittest.TestCase):
    def check(self, files):
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), files)
            return run_tool("includes.py", folder)

    def test_accepts_the_layers(self):
        files = {
            "core/a.h": "#include <vector>\n#include <reel/core/b.h>\n// no thread_local here",
            "core/internal/a.h": "#include <filesystem>\n#include <spdlog/spdlog.h>",
            "cpu/a.h": "#include <hwy/highway.h>\n#include <reel/core/internal/a.h>",
            "nn/a.cpp": '#include <reel/optim/sgd.h>\n#include "internal/a.h"',
            "examples/a.cpp": '#include <reel/reel.h>\n#include "options.h"',
            "tests/a.cpp": "#include <reel/cpu/a.h>",
        }
        self.assertEqual(self.check(files), (0, "5 files, 0 problems\n"))

    def test_names_each_fault(self):
        for file, line, rule in [
            ("core/a.cpp", "#include <reel/autograd/grad.h>", "core may not include autograd"),
            ("core/ops/a.cpp", '#  include "../../cpu/a.h"', "core may not include cpu"),
            ("nn/a.cpp", "#include <reel/cpu/a.h>", "nn may not include cpu"),
            ("io/a.cpp", "#include <reel/reel.h>", "io may not include runtime"),
            ("core/a.h", "#include <chrono>", "only light standard headers"),
            ("io/a.h", "#include <zlib.h>", "only light standard headers"),
            ("nn/a.h", "#include <reel/nn/internal/a.h>", "may not include a private one"),
            ("runtime/reel.h", "#include <reel/cpu/a.h>", "may not include a private one"),
            ("core/a.h", "inline thread_local int depth;", "may not use thread_local"),
            ("examples/a.cpp", "#include <reel/core/internal/fail.h>", "only public headers"),
            ("examples/c/a.c", "#include <reel/capi/internal/handles.h>", "only public headers"),
            ("capi/reel_c.h", "#include <cstdint>", "the C header includes only"),
            ("core/a.cpp", "#include <reel/reel_c.h>", "core may not include capi"),
            ("elsewhere/a.cpp", "", "has no place"),
        ]:
            with self.subTest(file=file, line=line):
                status, output = self.check({file: line})
                self.assertEqual(status, 1)
                self.assertRegex(output, f"^{file}:.*{rule}")


@unittest.skipUnless(shutil.which("clang-tidy-19") and shutil.which("clang++-19"), "needs clang-tidy 19")
class Tidy(unittest.TestCase):
    EXCUSED = "#define lower_macro 1  // NOLINT\n"

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()

    def lint(self, checkout, header=EXCUSED, flags=(), config=None):
        """Lints a source that reaches its header through a link in the build folder, as reel's do."""
        root = self.folder / checkout
        source, build = root / "core/a.cpp", root / "build"
        command = shlex.join(["c++", f"-I{build}/reel", *flags, "-o", "a.o", "-c", str(source)])
        files = {
            ".clang-tidy": config or (ROOT / ".clang-tidy").read_text(),
            "core/a.h": header,
            "core/a.cpp": "#include <a.h>\n#ifdef FAULT\nvoid BadName();\n#endif\nvoid good_name();\n",
            "build/compile_commands.json": json.dumps(
                [{"directory": str(build), "command": command, "file": str(source)}]
            ),
        }
        write(root, files)
        (build / "reel").symlink_to(root / "core")
        return run_tool("tidy.py", root, build, self.folder / "cache")

    def test_a_pass_serves_another_checkout(self):
        self.assertEqual(self.lint("one"), (0, "1 files, 0 unchanged, 0 with findings\n"))
        self.assertEqual(self.lint("with a space"), (0, "1 files, 1 unchanged, 0 with findings\n"))

    def test_a_pass_hides_no_later_finding(self):
        self.assertEqual(self.lint("clean")[0], 0)
        stricter = (ROOT / ".clang-tidy").read_text().replace("FunctionCase: lower_case", "FunctionCase: CamelCase")
        for checkout, change, culprit in [
            ("comment", {"header": "#define lower_macro 1\n"}, "lower_macro"),
            ("again", {"header": "#define lower_macro 1\n"}, "lower_macro"),
            ("flags", {"flags": ["-DFAULT"]}, "BadName"),
            ("config", {"config": stricter}, "good_name"),
            ("missing", {"header": "#include <absent.h>\n"}, "absent.h"),
        ]:
            with self.subTest(checkout):
                status, output = self.lint(checkout, **change)
                self.assertEqual(status, 1)
                self.assertIn(culprit, output)
