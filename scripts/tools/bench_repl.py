"""Times the REPL as a user meets it, through a pseudo-terminal. Figures are medians.

Usage: bench_repl.py PROGRAM
"""

import os
import pty
import statistics
import sys
import tempfile
import time

STARTS = 7
ROUNDS = 15
MOST_START_MS = 500
MOST_LINE_MS = 30

SETUP = "Tensor x = randn({4, 4}); int n = 0;"
SIMPLE_LINES = ["n + {i}", "int m = {i}", "x * {i}", "Tensor y = relu(matmul(x, x)) + {i}", "x[{{_, 1}}] = {i}"]
OTHER_LINES = [
    "for (int i = 0; i < {i}; ++i) x = tanh(x);",
    "nn::Sequential model{{nn::Dense(1 + {i}), nn::ReLU(), nn::Dense(2)}}",
    "struct L : nn::Layer {{ Tensor forward(const Tensor& t) override {{ return t + {i}; }} }}",
]


class Prompt:
    def __init__(self, program: str, folder: str) -> None:
        start = time.perf_counter()
        self.process, self.terminal = pty.fork()
        if self.process == 0:
            variables = {"TERM": "xterm", "XDG_CACHE_HOME": folder, "XDG_STATE_HOME": folder}
            os.execve(program, [program], os.environ | variables)
        self.inputs = 0
        self.wait()
        self.start_ms = 1000 * (time.perf_counter() - start)

    def wait(self) -> None:
        self.inputs += 1
        printed = b""
        while f"In [{self.inputs}]:".encode() not in printed:
            printed += os.read(self.terminal, 65536)
        if b"rror" in printed:
            sys.exit(printed.decode())

    def enter(self, line: str) -> float:
        start = time.perf_counter()
        os.write(self.terminal, f"{line}\r".encode())
        self.wait()
        return 1000 * (time.perf_counter() - start)

    def leave(self) -> float:
        os.write(self.terminal, b"\x04")
        os.waitpid(self.process, 0)
        os.close(self.terminal)
        return self.start_ms


def report(what: str, milliseconds: float, most: float | None = None) -> bool:
    holds = most is None or milliseconds < most
    target = "" if most is None else f"under {most} ms: {'holds' if holds else 'MISSED'}"
    print(f"{milliseconds:8.1f} ms  {target:21}  {what}")
    return holds


def main(program: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        report("the first start, which precompiles the headers", Prompt(program, folder).leave())
        starts = [Prompt(program, folder).leave() for _ in range(STARTS)]
        holds = report("any later start", statistics.median(starts), MOST_START_MS)
        prompt = Prompt(program, folder)
        prompt.enter(SETUP)
        for line in SIMPLE_LINES + OTHER_LINES:
            times = [prompt.enter(line.format(i=i)) for i in range(ROUNDS)]
            holds &= report(line.format(i=2), statistics.median(times), MOST_LINE_MS if line in SIMPLE_LINES else None)
        prompt.leave()
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
