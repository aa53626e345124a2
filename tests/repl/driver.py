"""Runs the reel program that REEL_PROGRAM names, as a user would."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

REEL = os.environ["REEL_PROGRAM"]
PATIENCE = 500  # seconds, for a loaded machine

# An unknown command is answered at once, and so marks the end of an input's output.
MARK = "%end"
MARK_ANSWER = "error: there is no command %end; %help lists them\n"


class Has(str):
    """Stands for any output that holds this text."""


class ReplTest(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.environment = os.environ | {"XDG_STATE_HOME": str(self.folder / "state"), "LC_ALL": "C.UTF-8"}

    def reel(self, text="", *arguments, program=REEL, stderr=subprocess.PIPE):
        streams = {"input": text, "stdout": subprocess.PIPE, "stderr": stderr, "encoding": "utf-8"}
        command = [program, *arguments]
        return subprocess.run(command, **streams, cwd=self.folder, env=self.environment, timeout=PATIENCE, check=False)

    def outputs(self, inputs):
        """What each input of one session prints, on either stream."""
        run = self.reel("".join(f"{each}\n{MARK}\n" for each in inputs), stderr=subprocess.STDOUT)
        *outputs, rest = run.stdout.split(MARK_ANSWER)
        self.assertEqual((len(outputs), rest), (len(inputs), ""), run.stdout[-2000:])
        return [output.removesuffix("\n") for output in outputs]

    def check(self, *rows, ignoring="(?!)"):
        """Each row is an input that prints nothing, or an input and what it prints."""
        pairs = [(row, "") if isinstance(row, str) else row for row in rows]
        for (typed, wanted), printed in zip(pairs, self.outputs([pair[0] for pair in pairs]), strict=True):
            with self.subTest(typed):
                (self.assertIn if isinstance(wanted, Has) else self.assertEqual)(wanted, re.sub(ignoring, "", printed))
