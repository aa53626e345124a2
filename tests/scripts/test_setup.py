"""scripts/setup, on a PATH where the package manager is a stand-in that records its calls."""

import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

SETUP = Path(__file__).resolve().parents[2] / "scripts/setup"

STAND_INS = {
    "id": 'echo "$USER_ID"',
    "sudo": 'echo sudo >> "$LOG"; exec "$@"',
    "dpkg-query": 'shift 2; for name; do case " $ABSENT " in *" $name "*) ;; *) echo "<installed>" ;; esac; done',
    "apt-get": """
        case "$*" in
          *update) echo update >> "$LOG"; : > "$LOG.updated" ;;
          --simulate*) [ "$LISTS" != empty ] ;;
          *) all="$*"; echo "install${all##*--no-remove}" >> "$LOG"
             [ "$LISTS" != broken ] && { [ "$LISTS" = fresh ] || [ -f "$LOG.updated" ]; } ;;
        esac""",
}


def setup(*arguments, without=(), **variables):
    """Returns the exit status, the calls that would have changed the machine, and the messages."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for tool in ["bash", "dirname", "env", "sed"]:
            (folder / tool).symlink_to(shutil.which(tool))
        for tool in STAND_INS.keys() - set(without):
            (folder / tool).write_text(f"#!/bin/sh\n{STAND_INS[tool]}\n")
            (folder / tool).chmod(0o755)
        log = folder / "log"
        log.touch()
        environment = {"PATH": name, "LOG": str(log), "USER_ID": "0", "LISTS": "fresh", "ABSENT": ""} | variables
        run = subprocess.run([SETUP, *arguments], env=environment, capture_output=True, text=True, check=False)
        return run.returncode, log.read_text().splitlines(), run.stderr


class Setup(unittest.TestCase):
    def test_does_nothing_when_nothing_is_missing(self):
        self.assertEqual(setup("--all"), (0, [], ""))

    def test_installs_only_what_is_missing(self):
        self.assertEqual(setup(ABSENT="cmake valgrind")[:2], (0, ["install cmake"]))
        self.assertEqual(setup("--all", ABSENT="cmake valgrind")[:2], (0, ["install cmake valgrind"]))

    def test_accepts_another_flavour_of_curl(self):
        self.assertEqual(setup(ABSENT="libcurl4-openssl-dev")[:2], (0, []))

    def test_fetches_lists_that_are_empty_or_stale(self):
        self.assertEqual(setup(ABSENT="cmake", LISTS="empty")[:2], (0, ["update", "install cmake"]))
        self.assertEqual(setup(ABSENT="cmake", LISTS="stale")[:2], (0, ["install cmake", "update", "install cmake"]))

    def test_reports_a_failed_install(self):
        status, _, messages = setup(ABSENT="cmake", LISTS="broken")
        self.assertEqual(status, 1)
        self.assertIn("Could not install: cmake", messages)

    def test_uses_sudo_when_not_root(self):
        self.assertEqual(setup(ABSENT="cmake", USER_ID="1000")[:2], (0, ["sudo", "install cmake"]))

    def test_gives_the_command_when_there_is_no_sudo(self):
        status, calls, messages = setup(ABSENT="cmake", USER_ID="1000", without=["sudo"])
        self.assertEqual((status, calls), (1, []))
        self.assertIn("apt-get install cmake", messages)

    def test_lists_the_packages_when_there_is_no_apt(self):
        status, calls, messages = setup(without=["apt-get", "dpkg-query"])
        self.assertEqual((status, calls), (0, []))
        self.assertIn("  libhwy-dev\n", messages)

    def test_can_be_turned_off(self):
        self.assertEqual(setup(ABSENT="cmake", REEL_NO_SETUP="1"), (0, [], ""))

    def test_refuses_an_unknown_option(self):
        self.assertEqual(setup("--everything", ABSENT="cmake")[:2], (2, []))
