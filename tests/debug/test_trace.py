"""Reads a profile's trace as a viewer does. Usage: test_trace.py TEST_DEBUG"""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from decimal import Decimal
from pathlib import Path

PROGRAM = sys.argv[1]


class Trace(unittest.TestCase):
    def test_bars_nest_by_their_times(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "trace.json"
            variables = os.environ | {"REEL_TEST_TRACE": str(path)}
            subprocess.run([PROGRAM, "--gtest_filter=Profiler.KeepsNamesAsText"], env=variables, check=True)
            trace = json.loads(path.read_text(encoding="utf-8"), parse_float=Decimal)
        self.assertEqual(trace["otherData"], {"format": "reel.trace", "version": 1, "dropped_events": 0})
        events = trace["traceEvents"]
        self.assertEqual({(event["ph"], event["pid"], event["tid"]) for event in events}, {(p, 1, 1) for p in "MXC"})

        stack, bars = [], {}
        for bar in sorted((e for e in events if e["ph"] == "X"), key=lambda e: (e["ts"], -e["dur"])):
            stack = [outer for outer in stack if outer["ts"] + outer["dur"] > bar["ts"]]
            for outer in stack:
                self.assertLessEqual(bar["ts"] + bar["dur"], outer["ts"] + outer["dur"])
            stack.append(bar)
            bars[tuple(each["name"] for each in stack)] = bar["args"]

        scope = 'é "a\\b"\\n\\x1b[2J\\xff'
        self.assertEqual(
            bars[scope, "Sequential", "1 (Tanh)", "tanh"],
            {"scope": "1", "inputs": "float32 [2, 300]", "device": "cpu", "allocated": 2400},
        )
        self.assertEqual(bars[scope, "backward", "1: tanh gradient", "tanh_backward"]["scope"], "1")
        self.assertIn((scope, "backward", "0: linear gradient"), bars)
        self.assertGreaterEqual(max(e["args"]["bytes"] for e in events if e["ph"] == "C"), 2 * 2400 + 3600)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
