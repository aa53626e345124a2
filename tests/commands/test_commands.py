"""Runs `reel run`, `reel info` and `reel inspect`. Usage: test_commands.py REEL [TEST...]"""

import gzip
import json
import os
import re
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import time
import unittest
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REEL = os.path.abspath(sys.argv[1])


class InFolder(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def reel(self, *arguments, status=0, given="", **variables):
        environment = os.environ | {"XDG_CACHE_HOME": str(self.folder / "cache")} | variables
        done = subprocess.run(
            [REEL, *arguments],
            check=False,
            cwd=self.folder,
            env=environment,
            input=given,
            capture_output=True,
            encoding="utf-8",
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done

    def write(self, name, contents):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    def assert_lists(self, name, *lines):
        text = self.reel("inspect", name).stdout
        for line in lines:
            self.assertRegex(re.sub(" +", " ", text), "(?m)^" + re.escape(line))
        return text

    def parts(self):
        text = self.reel("info").stdout.partition("Optional parts\n")[2]
        return dict(re.findall(r"(?m)^  (.+?) {3,}(present$|missing {3}\S.*)", text))


ECHO = r"""
#include <stdio.h>
#include <stdlib.h>
#include "local.h"
int main(int argc, char** argv) {
  for (int i = 0; i < argc; ++i) printf("<%s>", argv[i]);
  for (int c; (c = getchar()) != EOF;) putchar(c);
  if (argc > 1 && argv[1][0] == '!') abort();
  return STATUS;
}
"""


class Run(InFolder):
    def setUp(self):
        super().setUp()
        self.write("local.h", "#define STATUS 0")
        self.write("a.cpp", ECHO)
        self.compiler = shutil.which("c++") or shutil.which(os.environ["CXX"])

    def counting_compiler(self, afterwards=""):
        script = self.write("my cxx", f'#!/bin/sh\necho x >> compiled\n"{self.compiler}" "$@" || exit\n{afterwards}')
        script.chmod(0o755)
        return {"CXX": f'"{script}"'}

    def compilations(self):
        return (self.folder / "compiled").read_text().count("x")

    def test_arguments_input_and_status_are_the_programs(self):
        arguments = ["--help", "", "a b", "$(x);'\"", "--", "info", "--version"]
        done = self.reel("run", "a.cpp", *arguments, given="typed")
        self.assertEqual(done.stdout, "".join(f"<{each}>" for each in ["a.cpp", *arguments]) + "typed")
        self.reel("run", "a.cpp", "!", status=-signal.SIGABRT)
        self.assertEqual(sorted(os.listdir(self.folder)), ["a.cpp", "cache", "local.h"])

    def test_compiles_again_only_after_a_change(self):
        compiler = self.counting_compiler()
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda _: self.reel("run", "a.cpp", **compiler), range(3)))
        self.assertEqual(self.compilations(), 1)
        before = (self.folder / "local.h").stat()
        os.utime(self.write("local.h", "#define STATUS 7"), ns=(before.st_atime_ns, before.st_mtime_ns))
        self.reel("run", "a.cpp", status=7, **compiler)
        self.write("local.h", "")
        for _ in range(2):
            done = self.reel("run", "a.cpp", status=1, **compiler)
            self.assertRegex(done.stderr, r"a\.cpp:9:.*STATUS")
            self.assertEqual(done.stdout, "")

        (old,) = (self.folder / "cache/reel/run-1").iterdir()
        os.utime(old, (0, time.time() - 40 * 24 * 3600))
        self.reel("run", "a.cpp", status=3, CXXFLAGS="-DSTATUS=3", **compiler)
        self.assertFalse(old.exists())

    def test_a_file_saved_during_the_build_is_not_missed(self):
        compiler = self.counting_compiler("sleep 0.05; echo '#define STATUS 5' > local.h")
        self.reel("run", "a.cpp", **compiler)
        self.reel("run", "a.cpp", status=5, **compiler)

    def test_odd_names(self):
        compiler = self.counting_compiler()
        cached = ["-o.cpp", "@a.cpp", "info", "é #1: $x 'y\".txt"]
        for name in [*cached, "line\nbreak \\ .cpp"]:
            self.write(name, ECHO)
            for _ in range(2):
                words = ["--", name] if name.startswith("-") else [name]
                self.assertEqual(self.reel("run", *words, "x", **compiler).stdout, f"<{name}><x>")
            if name in cached:
                self.assertEqual(self.compilations(), cached.index(name) + 1, name)

    def test_works_without_a_cache(self):
        (self.folder / "tmp").mkdir()
        done = self.reel("run", "a.cpp", XDG_CACHE_HOME=str(self.folder / "a.cpp"), TMPDIR=str(self.folder / "tmp"))
        self.assertEqual(done.stdout, "<a.cpp>")
        self.assertEqual(os.listdir(self.folder / "tmp"), [])

    def test_mistakes_are_named(self):
        self.assertIn("'b.cpp': No such file", self.reel("run", "b.cpp", status=1).stderr)
        self.assertIn("not a regular file", self.reel("run", ".", status=1).stderr)
        self.assertIn("'nothing++'", self.reel("run", "a.cpp", status=1, CXX="nothing++").stderr)
        self.assertIn("FILE", self.reel("run", status=2).stderr)


SAVE = """
#include <reel/reel.h>
#if ONNX
#include <reel/io/onnx.h>
#endif
int main() {
  using namespace reel;
  nn::Sequential model{nn::Dense(4), nn::ReLU(), nn::Dense(2)};
  model.compile(optim::Adam(), nn::CrossEntropy());
  model.fit(rand({8, 3}), randint(2, {8}), {.epochs = 3, .batch_size = 4, .callbacks = {nn::Checkpoint("run")}});
  model[0].freeze();
  model.save("model");
  model.save_weights("weights");
  io::save_graph("graph", nn::trace(model, {{"x", {Dim("n"), 3}}}));
#if ONNX
  io::save_onnx("onnx", nn::trace(model, {{"x", {Dim("n"), 3}}}));
#endif
}
"""


class WithTheLibrary(InFolder):
    def test_a_program_saves_files_that_inspect_lists(self):
        has_onnx = self.parts()["ONNX"] == "present"
        self.write("save.cpp", f"#define ONNX {has_onnx:d}" + SAVE)
        self.assertIn("Epoch 3/3", self.reel("run", "save.cpp").stdout)
        weight = "0.weight float32 [4, 3] 12"
        self.assert_lists("weights", "weights: weights,", "version 1", weight, "4 arrays, 26 elements")
        self.assert_lists("run", "run: checkpoint,", "optimizer Adam", "epochs done 3", "updates 6", weight)
        self.assert_lists("model", "model: saved model,", "layer 0 Dense (bias true, units 4, frozen)", "layer 1 ReLU")
        ports = ["input x float32 [n, 3]", "output output float32 [n, 2]"]
        self.assert_lists("graph", "graph: graph,", *ports, "op linear 2 calls", weight)
        if has_onnx:
            self.assert_lists("onnx", "onnx: ONNX,", *ports)
            self.write("cut", (self.folder / "onnx").read_bytes()[:50])
            self.assertIn("cut off", self.reel("inspect", "cut", status=1).stdout)


class Info(InFolder):
    def test_reports_the_build_and_the_machine(self):
        text = self.reel("info", REEL_NUM_THREADS="3").stdout
        self.assertTrue(text.startswith(self.reel("--version").stdout))
        for line in [r"SIMD +\w+", r"BLAS +OpenBLAS .* kernel", "Threads +3", "cpu +.+"]:
            self.assertRegex(text, f"(?m)^  {line}$")
        parts = self.parts()
        self.assertEqual(len(parts), text.partition("Optional parts\n")[2].count("\n"))
        self.assertLessEqual({"CUDA", "OpenCL", "ONNX", "REPL", "Jupyter kernel", "C ABI", "MPI"}, parts.keys())
        for part, device in [("CUDA", "cuda:0"), ("OpenCL", "opencl:0")]:
            self.assertEqual(parts[part] == "present", device in text)


def safetensors(header, data=b""):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def npy(descr, shape, data=b""):
    text = repr({"descr": descr, "fortran_order": False, "shape": shape}).encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text + data


def gguf_text(text):
    return struct.pack("<Q", len(text)) + text


class Inspect(InFolder):
    def test_reads_no_data(self):
        terabyte, shape = 1 << 40, (1 << 20, 1 << 19)
        gguf = b"GGUF" + struct.pack("<IQQ", 3, 1, 4)
        gguf += gguf_text(b"name") + struct.pack("<I", 8) + gguf_text(b"tiny")
        gguf += gguf_text(b"tied") + struct.pack("<I?", 7, True)
        gguf += gguf_text(b"sizes") + struct.pack("<IIQ6i", 9, 5, 6, *range(6))
        gguf += gguf_text(b"nested") + struct.pack("<IIQ", 9, 9, 0)
        gguf += gguf_text(b"w") + struct.pack("<IQQIQ", 2, *reversed(shape), 12, 0)
        files = {
            "safetensors": (
                safetensors({"w": {"dtype": "U16", "shape": shape, "data_offsets": [0, terabyte]}}),
                "w uint16",
            ),
            "npy": (npy(">f2", shape), "- float16"),
            "IDX": (struct.pack(">HBBII", 0, 0x0B, 2, *shape), "- int16"),
            "GGUF": (gguf, "w Q4_K"),
        }
        for kind, (header, row) in files.items():
            os.truncate(self.write("big.txt", header), len(header) + terabyte)
            text = self.assert_lists(
                "big.txt", f"big.txt: {kind}, 1.00 TiB", f"{row} [1048576, 524288] 549,755,813,888"
            )
            self.write("cut", header + b"12")
            self.assertIn("cut off", self.reel("inspect", "cut", status=1).stderr)
        self.assertRegex(text, r"name +tiny\ntied +true\nsizes +6 items: 0, 1, 2, 3, 4, \.\.\.\nnested +\(a list")

    def test_lists_archives_and_types_that_reel_lacks(self):
        self.write("labels", gzip.compress(struct.pack(">HBBI", 0, 8, 1, 3) + b"abc"))
        self.assert_lists("labels", "compression gzip", "- uint8 [3] 3")
        self.write("fp8", safetensors({"w": {"dtype": "F8_E4M3", "shape": [], "data_offsets": [0, 1]}}, b"x"))
        self.assert_lists("fp8", "w F8_E4M3 [] 1")
        if self.parts()["npz files"] != "present":
            return
        with zipfile.ZipFile(self.folder / "many", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("x.npy", npy("<i8", (2,), bytes(16)))
            archive.writestr("names.npy", npy("<U5", (1,), bytes(20)))
            archive.writestr("rows.npy", npy([("a)", "<f4", (2,))], (0,)))
            archive.writestr("README", "text")
        self.assert_lists("many", "x int64 [2]", "names <U5 [1]", "rows [('a)', '<f4', (2,))] [0]")
        self.assert_lists("many", "other member README")
        with zipfile.ZipFile(self.folder / "model.pt", "w") as archive:
            archive.writestr("model/data.pkl", "")
        self.assertIn("torch.save", self.reel("inspect", "model.pt", status=1).stderr)

    def test_text_from_files_cannot_steer_the_terminal(self):
        odd, shown = "é\x1b]0;x\x07\r\n\u009b\u202e", r"é\x1b]0;x\x07\x0d\n\u009b\u202e"
        metadata = {odd: odd, "long": "é" * 5000, "reel.architecture": "[" * 100_000}
        self.write(
            odd, safetensors({"__metadata__": metadata, odd: {"dtype": odd, "shape": [0], "data_offsets": [0, 0]}})
        )
        text = self.assert_lists(odd, f"{shown}: safetensors", f"{shown} {shown} [0] 0", f"long {'é' * 100}... (10,000")
        self.write(odd, safetensors({odd: {"dtype": "U8", "shape": [1], "data_offsets": [1, 2]}}, b"xx"))
        text += self.reel("inspect", odd, status=1).stderr
        self.assertTrue(text.replace("\n", "").isprintable(), ascii(text))

    def test_other_files_are_refused(self):
        cases = [
            (b"", "empty"),
            (b"a,b\n1,2\n", "none of"),
            (gzip.compress(b"text"), "unpack it"),
            (b"\0\0", "none of"),
        ]
        for contents, reason in [*cases, (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull")]:
            self.write("x.npy", contents)
            self.assertIn(reason, self.reel("inspect", "x.npy", status=1).stderr)
        self.assertIn("folder", self.reel("inspect", ".", status=1).stderr)


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]])
