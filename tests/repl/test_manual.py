"""Replays the session in docs/repl.md, and compares what it prints."""

import os
import re
from pathlib import Path

from driver import ReplTest

MANUAL = Path(__file__).resolve().parents[2] / "docs/repl.md"
PICTURE = "(a picture)"


def session():
    """Each input with its output. An input's later lines are indented as far as its first."""
    for block in re.findall(r"(?ms)^```text\n(In \[.*?)^```", MANUAL.read_text()):
        for entry in re.split(r"(?m)^(?=In \[\d+\]: )", block)[1:]:
            margin = entry.index(": ") + 2
            first, *rest = entry.rstrip().split("\n")
            typed = [first]
            while rest and rest[0].startswith(" " * margin):
                typed.append(rest.pop(0))
            yield "\n".join(line[margin:] for line in typed), "\n".join(rest)


def outline(text):
    """Without what depends on the data or the clock."""
    return re.sub(r"\d[\w.,+-]*| ", "", text)


class Manual(ReplTest):
    def test_the_session_goes_as_shown(self):
        inputs, shown = zip(*session(), strict=True)
        digits = Path(os.environ.get("REEL_TEST_DATA", "/absent"), "mnist")
        if digits.is_dir():
            self.environment["REEL_DATA_DIR"] = str(digits)
        else:
            inputs = [typed.replace("data::mnist", "data::fashion_mnist") for typed in inputs]
        *printed, accuracy = self.outputs([*inputs, 'model.evaluate(test.x, test.y)["accuracy"]'])

        is_exact = True
        for typed, wanted, got in zip(inputs, shown, printed, strict=True):
            is_exact &= "fit(" not in typed
            with self.subTest(typed):
                if wanted == PICTURE:
                    self.assertGreater(len(got.splitlines()), 8, got)
                    self.assertNotRegex(got, "(?i)error")
                elif is_exact:
                    self.assertEqual(*(re.sub(r"In\[\d+\]", "", text) for text in (got, wanted)))
                else:
                    self.assertEqual(outline(got), outline(wanted), got)
        self.assertGreater(float(accuracy), 0.96 if digits.is_dir() else 0.83)
        self.assertIn("<svg", (self.folder / "curves.svg").read_text())

        self.environment["CXXFLAGS"] = "-O0"
        program = self.reel("", "run", "mnist.cpp")
        self.assertEqual(program.returncode, 0, program.stderr)
        scores = printed[next(i for i, typed in enumerate(inputs) if typed.startswith("model.evaluate"))]
        self.assertIn(scores, program.stdout)
