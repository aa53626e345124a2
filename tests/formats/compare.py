"""Compares reel's readers and writers with Python's.

Usage: compare.py PROGRAMS_FOLDER DATA_FOLDER
"""

import itertools
import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

PROGRAMS, DATA = sys.argv[1:]
WIDENED = {"i2": "i4", "u2": "i4", "u4": "i8", "u8": "i8"}
TYPES = ["b1", "i1", "u1", "i4", "i8", "f2", "f4", "f8", *WIDENED]
random = np.random.default_rng(0)


def run(program, *arguments):
    return subprocess.run([Path(PROGRAMS, program), *arguments], capture_output=True, text=True, check=False)


def sample(kind, shape):
    if kind[0] in "fb":
        return np.asarray(random.normal(size=shape).clip(-9 if kind[0] == "f" else 0)).astype(kind)
    return random.integers(np.iinfo(kind).min, min(np.iinfo(kind).max, 2**63 - 1), shape, kind, endpoint=True)


def widened(array):
    return array.astype(WIDENED.get(array.dtype.str[1:], array.dtype.str[1:]))


class Formats(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def public(self, pattern):
        paths = sorted(Path(DATA).rglob(pattern)) if DATA else []
        return paths or self.skipTest(f"the data folder has no {pattern}")

    def convert(self, source, name, *more):
        result = run("convert_file", source, self.folder / name, *more)
        self.assertEqual(result.returncode, 0, result.stderr)
        return self.folder / name

    def assert_prints(self, path, arrays, rtol):
        result = run("api_files", path)
        self.assertEqual(result.returncode, 0, result.stderr)
        for line, (name, array) in zip(result.stdout.splitlines(), arrays.items(), strict=True):
            head, _, values = line.rpartition(":")
            self.assertEqual(head, f"{name} {list(array.shape)}")
            assert_allclose(np.array(values.split(), float), array.ravel(), rtol)

    def test_public_arrays(self):
        for path in self.public("*.np[yz]"):
            with self.subTest(path):
                if path.suffix == ".npz":
                    self.assert_prints(path, dict(np.load(path)), 1e-8)
                elif b"'|O'" in path.read_bytes()[:100] or np.load(path).dtype.kind in "SUV":
                    result = run("api_files", path)
                    self.assertEqual(result.returncode, 1)
                    self.assertRegex(result.stderr, path.name + ".*(object|structured|string) array")
                else:
                    self.assert_prints(path, {"array": np.load(path)}, 1e-8)

    def test_public_tables(self):
        for path in self.public("*.csv"):
            with self.subTest(path):
                table = pd.read_csv(path)
                self.assert_prints(path, {"table": table.select_dtypes("number").to_numpy(np.float32)}, 1e-8)
                pd.testing.assert_frame_equal(pd.read_csv(self.convert(path, "copy.csv")), table, check_exact=True)
                if path.with_suffix(".json").exists():
                    cells = pd.DataFrame(json.loads(path.with_suffix(".json").read_text()))
                    copy = pd.read_csv(self.folder / "copy.csv", keep_default_na=False)
                    for name in table.select_dtypes(exclude="number"):
                        self.assertEqual([cell.replace("\r", "") for cell in cells[name]], list(copy[name]))

    def test_npy_of_every_type_order_and_version(self):
        versions = itertools.cycle([(1, 0), (2, 0), (3, 0)])
        shapes = itertools.cycle([(2, 3, 4), (), (5,), (3, 0), (4, 2)])
        for kind, byte_order, order in itertools.product(TYPES, "<>", "CF"):
            array = sample(kind, next(shapes)).astype(byte_order + kind, order=order)
            with self.subTest(f"{array.dtype.str} {order} {array.shape}"):
                with (self.folder / "in.npy").open("wb") as file:
                    np.lib.format.write_array(file, array, next(versions))
                assert_array_equal(np.load(self.convert(file.name, "out.npy")), widened(array), strict=True)

    def test_npz_and_safetensors(self):
        arrays = {f"é/{kind}": sample(kind, (3, 2)) for kind in TYPES} | {"none": np.ones((0, 2)), "0": np.array(1.5)}
        np.savez(self.folder / "plain.npz", **arrays)
        np.savez_compressed(self.folder / "packed.npz", **arrays)
        safetensors.numpy.save_file(arrays, self.folder / "in.safetensors")
        for source in (self.folder / name for name in ("plain.npz", "packed.npz", "in.safetensors")):
            copies = [dict(np.load(self.convert(source, "out.npz", *more))) for more in ([], ["compress"])]
            with safetensors.safe_open(self.convert(source, "out.safetensors"), "np") as file:
                self.assertEqual(file.metadata(), {"from": str(source)})
            for copy in (*copies, safetensors.numpy.load_file(self.folder / "out.safetensors")):
                self.assertEqual(copy.keys(), arrays.keys())
                for name, array in arrays.items():
                    assert_array_equal(copy[name], widened(array), strict=True)

    def test_floats_in_csv_keep_their_bits(self):
        table = pd.DataFrame({"x": random.normal(size=5000) * 10.0 ** random.integers(-300, 300, 5000)})
        table["n"] = sample("i8", 5000)
        table.to_csv(self.folder / "in.csv", sep=";", decimal=",", encoding="utf-16", index=False)
        copy = pd.read_csv(self.convert(self.folder / "in.csv", "out.csv"))
        pd.testing.assert_frame_equal(copy, table, check_exact=True)

    def test_images(self):
        smooth = Image.fromarray(sample("u1", (3, 4, 4))).resize((53, 37), Image.Resampling.BILINEAR)
        cases = [("png", mode, {}, mode) for mode in ("L", "LA", "RGB", "RGBA")]
        cases += [("png", "1", {}, "L"), ("png", "P", {}, "RGB"), ("png", "P", {"transparency": 20}, "RGBA")]
        cases += [("jpg", "L", {}, "L"), ("jpg", "CMYK", {}, "RGB"), ("jpg", "RGB", {"restart_marker_rows": 1}, "RGB")]
        cases += [("jpg", "RGB", {"subsampling": s, "progressive": p}, "RGB") for s in (0, 1, 2) for p in (0, 1)]
        for number, (suffix, mode, options, read_as) in enumerate(cases):
            with self.subTest(f"{suffix} {mode} {options}"):
                path, exif = self.folder / f"in.{suffix}", Image.Exif()
                exif[0x0112] = number % 8 + 1
                (smooth if "A" in mode else smooth.convert("RGB")).convert(mode).save(path, exif=exif, **options)
                want = np.atleast_3d(ImageOps.exif_transpose(Image.open(path)).convert(read_as))
                got = np.load(self.convert(path, "out.npy")).transpose(1, 2, 0)
                # The standard leaves a JPEG decoder free in its rounding, and in how it enlarges colour.
                assert_allclose(got.astype(int), want, atol=4 if suffix == "jpg" else 0)
                assert_array_equal(np.atleast_3d(Image.open(self.convert(path, "out.png"))), got, strict=True)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1], verbosity=2)
