"""Runs whole programs on OpenCL. Usage: test_processes.py PROBE TENSORS"""

import os
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROBE, TENSORS = sys.argv[1:3]


def run(*command, **variables):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""} | variables
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


class Processes(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = folder.name

    def test_the_tensors_program_passes(self):
        self.assertIn("[3, 4] int64 opencl:0", run(TENSORS, "opencl"))

    def test_auto_takes_opencl_only_for_a_gpu(self):
        lines = run(PROBE, "list").splitlines()
        first = next(line for line in lines if line.startswith("opencl:0"))
        best = "cpu" if "not a GPU" in first else "opencl:0"
        self.assertTrue(lines[0].startswith(best), lines)
        self.assertEqual(lines[-1], f"auto is {best}")

    def test_with_no_driver_the_error_says_so_and_the_cpu_serves(self):
        output = run(PROBE, "list", OCL_ICD_VENDORS=self.folder, OCL_ICD_FILENAMES="")
        self.assertIn("cannot use opencl:0: no OpenCL driver", output)
        self.assertIn("auto is cpu", output)

    def test_processes_share_the_kernel_cache_and_repair_it(self):
        def compute(_=None):
            return run(PROBE, "compute", REEL_KERNEL_CACHE=self.folder)

        with ThreadPoolExecutor() as pool:
            for output in pool.map(compute, range(3)):
                self.assertIn(output, ["3 after 0\n", "3 after 1\n"])
        self.assertEqual(compute(), "3 after 0\n")
        (entry,) = Path(self.folder).iterdir()
        entry.write_bytes(entry.read_bytes()[:-64] + b"?" * 64)
        self.assertEqual(compute(), "3 after 1\n")
        self.assertEqual(compute(), "3 after 0\n")

    def test_a_program_may_end_with_work_queued(self):
        output = run(PROBE, "exit", POCL_WORK_GROUP_SPECIALIZATION="1", POCL_CACHE_DIR=self.folder)
        self.assertEqual(output, "")
        # PoCL compiles for the group size on a thread of its own, and now and then crashes if exit overtakes that.
        if "Portable Computing Language" in run(PROBE, "list").partition("opencl:0")[2].splitlines()[0]:
            self.assertTrue(list(Path(self.folder).rglob("256-1-1*/sequence.so")))

    def test_a_program_goes_on_after_filling_the_memory(self):
        self.assertRegex(run(PROBE, "fill", POCL_MEMORY_LIMIT="1"), "out of memory on opencl:0: .*\nopencl:0 went on")


if __name__ == "__main__":
    if (probed := run(PROBE, "list")).startswith("cannot use"):
        required = os.environ.get("REEL_TEST_REQUIRE_DEVICE") == "1"
        sys.exit(probed if required else f"the device under test is absent: {probed}")
    unittest.main(argv=sys.argv[:1])
