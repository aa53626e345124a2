"""The real program behind a pseudo-terminal: editing, history, completion and Ctrl-C."""

import os
import pty
import re
import select
import signal
import stat
import termios
import time

from driver import PATIENCE, REEL, ReplTest

UP, DOWN, RIGHT, LEFT, HOME, END, DELETE = (f"\x1b[{code}" for code in ["A", "B", "C", "D", "H", "F", "3~"])
BACKSPACE, CTRL_C, CTRL_D, CTRL_R = "\x7f", "\x03", "\x04", "\x12"
# The editor turns the terminal's marking of pastes on while it reads, and off when it has an input.
READING, RUNNING = "\x1b[?2004h", "\x1b[?2004l"


def plain(text):
    return re.sub(r"\x1b\[[\d;?]*[A-Za-z]|\r", "", text)


class Terminal:
    def __init__(self, test, **variables):
        self.unread, self.status = b"", None
        self.process, self.descriptor = pty.fork()
        if self.process == 0:
            os.chdir(test.folder)
            os.execve(REEL, [REEL], test.environment | {"TERM": "xterm", "NO_COLOR": ""} | variables)
        test.addCleanup(self.close)
        self.start = self.prompt()

    def until(self, text):
        """Returns what is printed before the text."""
        deadline = time.monotonic() + PATIENCE
        while text.encode() not in self.unread:
            if not select.select([self.descriptor], [], [], max(0, deadline - time.monotonic()))[0]:
                raise TimeoutError(f"waited for {text!r} after {self.unread[-2000:]!r}")
            self.unread += os.read(self.descriptor, 65536)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode(errors="replace")

    def prompt(self):
        return self.until(READING), self.until("]:")

    def press(self, keys):
        os.write(self.descriptor, keys.encode())

    def begin(self, keys):
        self.press(keys)
        return self.until(RUNNING)

    def output(self):
        return plain(self.prompt()[0]).strip()

    def enter(self, keys):
        self.begin(keys + "\r")
        return self.output()

    def leave(self):
        self.begin(CTRL_D)
        self.status = os.waitstatus_to_exitcode(os.waitpid(self.process, 0)[1])
        return self.status

    def close(self):
        if self.status is None:
            os.kill(self.process, signal.SIGKILL)
            os.waitpid(self.process, 0)
        os.close(self.descriptor)


class Editing(ReplTest):
    def test_keys_edit_within_and_across_lines(self):
        terminal = Terminal(self)
        for keys, wanted in [
            (f"12 + 4{LEFT * 4}3{END}0{HOME}{DELETE}", "63"),
            (f'"größe"{LEFT * 2}{BACKSPACE}{LEFT}{RIGHT}ss', "grösse"),
            ("int f(int n) {\rreturn n + 1;\r}", ""),
            ("f(1)", "2"),
            (f"{UP * 3}{END}{LEFT}0{DOWN}", ""),
            ("f(1)", "11"),
            (f"1 +\r{BACKSPACE * 4}- 2", "-1"),
            ("int two = 2;\x1b\rtwo * 3", "6"),
            ('\x1b[200~if (two < 0) {\r\n\tputs("a");\r\n}\r\nelse puts("b");\x1b[201~', "b"),
            ('R"(a\r  b)"', "a\n  b"),
        ]:
            with self.subTest(keys):
                self.assertEqual(terminal.enter(keys), wanted)
        terminal.begin(f"int two = 5;{CTRL_C}")
        self.assertEqual((terminal.output(), terminal.enter("two"), terminal.leave()), ("", "2", 0))

    def test_no_key_can_be_lost_once_the_prompt_shows(self):
        terminal = Terminal(self)
        for _ in range(20):
            terminal.begin("1\r")
            terminal.until(READING)
            self.assertFalse(termios.tcgetattr(terminal.descriptor)[3] & termios.ICANON)
            terminal.until("]:")

    def test_history_lasts_and_can_be_searched(self):
        first, beside = Terminal(self), Terminal(self)
        first.enter("(40 +\r2)")
        beside.enter("7 * 7")
        first.enter("100")
        terminal = Terminal(self)
        self.assertEqual(terminal.enter(UP * 3), "42")
        self.assertEqual(terminal.enter(f"7{UP}"), "49")
        self.assertEqual(terminal.enter(f"{CTRL_R}10"), "100")
        self.assertEqual(terminal.enter(f"5{UP}{DOWN}"), "5")
        file = self.folder / "state/reel/history"
        self.assertTrue(file.read_text().startswith("reel history 1\n> (40 +\n.   2)\n> 7 * 7\n> 100\n"))
        self.assertEqual(stat.S_IMODE(file.stat().st_mode), 0o600)
        file.write_text("reel history 2\nunknown\n")
        self.assertEqual((Terminal(self).enter("1"), file.read_text()), ("1", "reel history 2\nunknown\n"))

    def test_tab_completes(self):
        (self.folder / "notes.cpp").write_text("6 * 7")
        terminal = Terminal(self)
        terminal.enter("Tensor my_tensor = ones({2, 3}); struct S { int shown = 4; private: int showy; } s; S* p = &s;")
        terminal.enter("nn::Dense model(1); model.compile(optim::SGD({.lr = 0.1}), nn::MeanSquaredError())")
        for keys, wanted in [
            ("my_t\t.resh\t({6}).nume\t()", "6"),
            ("log_softm\t(zeros({1})).item<int>()", "0"),
            ("p->sho\t", "4"),
            ("std::to_strin\t(nn::Sequ\t().traini\t())", "1"),
            ("model.fit(my_tensor, ones({2, 1}), {.epoc\t = 3, .verb\t = false}).epoc\t()", "3"),
            ("for (int counter : {9}) std::cout << counte\t;", "9"),
            ("%lo\t not\t", "42"),
            ('"not\t"', "notes.cpp"),
        ]:
            with self.subTest(keys):
                self.assertEqual(terminal.enter(keys), wanted)
        listed = plain(terminal.begin("nn::Conv\t2D(1, 1).training()\r"))
        self.assertRegex(listed, r"\nConv1D .*\nConv2D ")
        self.assertEqual(terminal.output(), "true")

    def test_colour_is_left_out_on_request(self):
        self.assertIn("\x1b[32m", Terminal(self).start[1])
        terminal = Terminal(self, NO_COLOR="1")
        terminal.begin("nope\r")
        self.assertNotRegex(terminal.start[1] + "".join(terminal.prompt()), r"\x1b\[[\d;]*m")


class Interrupts(ReplTest):
    START = 'puts("started");'

    def stop(self, terminal, code):
        terminal.begin(code + "\r")
        terminal.until("started")
        terminal.press(CTRL_C)
        return terminal.output()

    def test_loops_stop_and_keep_their_variables(self):
        terminal = Terminal(self)
        terminal.enter('Tensor x = zeros({1}); struct Guard { ~Guard() { puts("unwound"); } };')
        self.assertRegex(
            self.stop(terminal, f"{{ Guard guard; x += 1; {self.START} while (true) x = x * 1; }}"),
            r"unwound\s+Interrupted$",
        )
        for loop in [
            "while (true) {}",
            "for (volatile long i = 0;; i = i + 1) {}",
            'while (true) { fputs("", stdout); fflush(stdout); }',
            "while (true) try { x = x * 1; } catch (const std::exception&) {}",
            "[]() noexcept { while (true) x = x * 1; }();",
        ]:
            with self.subTest(loop):
                self.assertRegex(self.stop(terminal, f"{{ NoGrad off; {self.START} {loop} }}"), "Interrupted$")
                self.assertEqual(terminal.enter("(x * ones({1}, {.requires_grad = true})).requires_grad()"), "true")
        self.assertEqual(terminal.enter("x.item<int>()"), "1")

    def test_a_second_press_abandons_a_call_that_blocks(self):
        terminal = Terminal(self)
        terminal.enter("#include <pthread.h>\x1b\rpthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; int kept = 3;")
        terminal.begin(f"{{ pthread_mutex_lock(&lock); {self.START} pthread_mutex_lock(&lock); }}\r")
        terminal.until("started")
        terminal.press(CTRL_C)
        terminal.until("Interrupt again")
        terminal.press(CTRL_C)
        self.assertRegex(terminal.output(), "Interrupted$")
        self.assertEqual(terminal.enter("kept"), "3")

    def test_fit_stops_and_can_go_on(self):
        terminal = Terminal(self)
        terminal.enter("Tensor x = randn({64, 2}); Tensor y = sum(x, {1}).reshape({64, 1}); nn::Dense model(1);")
        terminal.enter("model.compile(optim::SGD({.lr = 0.1}), nn::MeanSquaredError()); auto h = 5;")
        for callbacks, ending in [("", "Interrupted$"), ('nn::Checkpoint("run")', "Interrupted, and saved")]:
            terminal.begin(f"model.fit(x, y, {{.epochs = 1'000'000'000, .callbacks = {{{callbacks}}}}});\r")
            terminal.until(" 40/")
            terminal.press(CTRL_C)
            self.assertRegex(terminal.output(), ending)
        self.assertEqual(terminal.enter('model.evaluate(x, y)["loss"] < 1e-4'), "true")
        self.assertEqual(terminal.enter("model.fit(x, y, {.epochs = 2, .verbose = false}).epochs() + h"), "7")

    def test_compiling_stops(self):
        terminal = Terminal(self)
        os.mkfifo(self.folder / "endless.h")
        terminal.begin('int kept = 3;\x1b\r#include "endless.h"\r')
        with open(self.folder / "endless.h", "w"):  # which waits for the compiler to open it
            terminal.press(CTRL_C)
            self.assertRegex(terminal.output(), "Interrupted$")
        self.assertEqual(terminal.enter("kept"), "3")
