"""Runs the program that docs/tutorial.md builds up, and compares what it prints with what the page shows.

Usage: REEL_PROGRAM=... test_tutorial.py
"""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "scripts/tools"))

from pages import Page  # noqa: E402
from samples import samples_of  # noqa: E402

NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
SPEED = re.compile(r"\S+s +\S+ samples/s")


@unittest.skipUnless(Path("/usr/share/datasets/fashion-mnist").is_dir(), "needs Debian's dataset-fashion-mnist")
class Tutorial(unittest.TestCase):
    def test_the_program_prints_what_is_shown(self):
        page = Page(ROOT, ROOT / "docs/tutorial.md")
        (program,) = samples_of(page)
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "first.cpp").write_text(program.code)
        environment = os.environ | {"CXXFLAGS": "-O0", "XDG_CACHE_HOME": str(folder), "REEL_DATA_DIR": str(folder)}
        command = [os.environ["REEL_PROGRAM"], "run", "first.cpp"]
        run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
        self.assertEqual((run.returncode, run.stderr), (0, ""))

        shown = SPEED.sub("", "".join(block.text for block in page.blocks() if block.language == "text"))
        printed = SPEED.sub("", run.stdout)
        self.assertEqual(NUMBER.sub("N", printed), NUMBER.sub("N", shown))
        # Other rounding, or another order of the samples, moves a loss or an accuracy by this much.
        for got, wanted in zip(NUMBER.findall(printed), NUMBER.findall(shown), strict=True):
            self.assertAlmostEqual(float(got), float(wanted), delta=0.05, msg=printed)
        self.assertIn("<svg", (folder / "curves.svg").read_text())


if __name__ == "__main__":
    unittest.main()
