"""Whole jobs under mpirun. JOB and MPIRUN name the programs, and CMake sets Open MPI's variables."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

JOB, MPIRUN = os.environ["JOB"], os.environ["MPIRUN"]


def run(command, **variables):
    """A job that outlasts the limit has hung. It is ended with all that it started."""
    environment = {name: value for name, value in (os.environ | variables).items() if value is not None}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, start_new_session=True, **pipes) as job:
        try:
            output, errors = job.communicate(timeout=120)
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGTERM)  # mpirun passes it on
            raise
    return subprocess.CompletedProcess(command, job.returncode, output, errors)


def weights_in(job):
    (line,) = re.findall(r"^weights:(.*)$", job.stdout, re.MULTILINE)  # once, from rank 0
    return [float(word) for word in line.split()]


class Jobs(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        with tempfile.TemporaryDirectory() as folder:
            cls.alone = weights_in(run([JOB, f"{folder}/run", "none"]))

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.checkpoint = self.folder / "run"

    def start(self, ranks, fault="none", launcher=(MPIRUN,), **variables):
        return run([*launcher, "-n", str(ranks), JOB, self.checkpoint, fault], **variables)

    def expect_weights_of_one_process(self, job):
        self.assertEqual(job.returncode, 0, job.stderr)
        self.assertGreater(len(self.alone), 40000)
        self.assertLess(max(abs(a - b) for a, b in zip(weights_in(job), self.alone, strict=True)), 1e-5)


class OneMachine(Jobs):
    def test_ranks_share_the_cores_and_print_once(self):
        alone = run([JOB, self.folder / "other", "none"], REEL_NUM_THREADS=None)
        cores = int(re.search(r"(\d+) threads", alone.stderr)[1])
        job = self.start(2, REEL_NUM_THREADS=None, TERM="dumb")  # a slow run would show the live bar
        self.expect_weights_of_one_process(job)
        self.assertEqual(re.findall(r"(\d+) threads", job.stderr), [str(max(cores // 2, 1))] * 2)
        self.assertEqual(len(re.findall(r"Epoch 4/4.*loss.*\n", job.stdout)), 1, job.stdout[:2000])

    def test_a_program_may_start_and_end_mpi_itself(self):
        self.expect_weights_of_one_process(self.start(2, "own-mpi"))
        self.checkpoint.unlink()
        self.expect_weights_of_one_process(self.start(2, "own-finalize"))

    def test_a_rank_that_returns_an_error_waits_for_no_other(self):
        self.assertEqual(self.start(2, "fail-before-mpi").returncode, 3)

    def test_a_job_with_a_killed_rank_fails_and_resumes(self):
        for ranks in (2, 3):
            with self.subTest(resumed_on=ranks):
                self.checkpoint.unlink(missing_ok=True)
                job = self.start(2, "kill")
                self.assertNotEqual(job.returncode, 0)
                self.assertNotIn("weights:", job.stdout)
                job = self.start(ranks)
                self.assertIn("after 10 updates", job.stdout)
                self.expect_weights_of_one_process(job)

    def test_an_interrupt_on_one_rank_saves_and_stops_all(self):
        self.assertEqual(self.start(2, "interrupt").returncode, 0)
        job = self.start(2)
        self.assertIn("after 13 updates", job.stdout)
        self.expect_weights_of_one_process(job)

    def test_a_fault_on_one_rank_ends_the_job_with_its_cause(self):
        for fault, words in {
            "throw": "a callback has failed",
            "own-mpi-throw": "a callback has failed",
            "backward": "a hook has failed",
            "backward-meets": "cannot be called during backward",
            "return": "rank 1 has ended",
            "stray": "rank 1 calls barrier",
            "shape": "but with other shapes",
            "freeze": "has waited 1 s",
            "freeze-at-end": "has ended, and has waited 1 s",
        }.items():
            with self.subTest(fault):
                self.checkpoint.unlink(missing_ok=True)
                job = self.start(2, fault)
                self.assertNotEqual(job.returncode, 0)
                self.assertIn(words, job.stderr)
                self.assertNotIn("weights:", job.stdout)


class TwoNamespaces(Jobs):
    """Each stands for a machine. Their only link is a veth pair, and Open MPI may use nothing but TCP on it."""

    HERE, THERE = "10.77.0.1", "10.77.0.2"

    def setUp(self):
        super().setUp()
        if not (shutil.which("ip") and shutil.which("unshare")):
            self.skipTest("network namespaces need ip and unshare")
        self.here, self.there = (f"reel-test-{os.getpid()}-{side}" for side in "ab")
        try:
            for name in (self.here, self.there):
                self.ip(f"netns add {name}")
                self.addCleanup(self.remove, name)
            self.ip(f"-n {self.here} link add wire type veth peer name wire netns {self.there}")
            self.ip(f"netns exec {self.there} unshare --uts true")
        except subprocess.CalledProcessError as error:
            self.skipTest(f"network namespaces cannot be made here: {error.stderr.strip()}")
        for name, address in ((self.here, self.HERE), (self.there, self.THERE)):
            self.ip(f"-n {name} address add {address}/24 dev wire")
            self.ip(f"-n {name} link set wire up")
            self.ip(f"-n {name} link set lo up")

    @staticmethod
    def ip(words):
        return subprocess.run(["ip", *words.split()], check=True, capture_output=True, text=True).stdout

    def remove(self, name):
        for process in self.ip(f"netns pids {name}").split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(process), signal.SIGKILL)
        self.ip(f"netns delete {name}")

    def across(self, ranks, fault="none"):
        agent = self.folder / "agent"  # in place of ssh
        enter = f"ip netns exec {self.there} unshare --uts"
        agent.write_text(f'#!/bin/sh\nshift\nexec {enter} sh -c "hostname {self.THERE}; $*"\n')
        agent.chmod(0o755)
        launcher = ["ip", "netns", "exec", self.here, MPIRUN, "--host", f"{self.HERE}:1,{self.THERE}:2"]
        settings = {"plm": "rsh", "plm_rsh_agent": str(agent), "btl": "self,tcp"}
        settings |= {"btl_tcp_if_include": "wire", "oob_tcp_if_include": "wire"}
        return self.start(ranks, fault, launcher, **{f"OMPI_MCA_{name}": value for name, value in settings.items()})

    def bytes_sent(self):
        return json.loads(self.ip(f"-n {self.there} -j -s link show wire"))[0]["stats64"]["tx"]["bytes"]

    def test_ranks_give_the_weights_of_one_process(self):
        for ranks in (2, 3):
            with self.subTest(ranks=ranks):
                self.checkpoint.unlink(missing_ok=True)
                before = self.bytes_sent()
                job = self.across(ranks)
                self.expect_weights_of_one_process(job)
                self.assertEqual(len(set(re.findall(r"net:\[\d+\]", job.stderr))), 2)
                self.assertGreater(self.bytes_sent() - before, 32 * 4 * 40000)  # each step's gradients

    def test_a_job_with_a_killed_rank_fails_and_resumes(self):
        self.assertNotEqual(self.across(2, "kill").returncode, 0)
        job = self.across(2)
        self.assertIn("after 10 updates", job.stdout)
        self.expect_weights_of_one_process(job)
