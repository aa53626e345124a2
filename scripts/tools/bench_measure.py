"""Takes the measurements of scripts/bench. Each part gives figures by case and label, such as "libtorch/2"."""

import gzip
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import bench_cases as cases
from bench import BENCHMARKS, ROOT, Peers, compile_program, say
from bench_tables import TARGETS, Figures, Part, model_shortfalls, op_shortfalls
from bench_turns import BenchError, Command, Race, Server, on_cores

HELD_TO_AVX2 = {
    "REEL_SIMD": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ",
}
GROWTH_TRIALS = 5
MNIST_FILES = [f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]


def avx2_variables() -> dict[str, str]:
    flags = Path("/proc/cpuinfo").read_text().split()
    if "avx2" not in flags:
        raise BenchError("--avx2 needs a processor with AVX2")
    return HELD_TO_AVX2 | ({"OPENBLAS_CORETYPE": "Haswell"} if "avx512f" in flags else {})


@dataclass
class Bench:
    build: Path
    peers: Peers
    threads: list[int]
    rounds: int | None
    avx2: bool
    seed: int
    with_python_peers: bool
    mnist_folder: Path | None
    wants: Callable[[str], bool]
    about: list[str] = field(default_factory=list)  # each program's description of itself

    def environment(self, threads: int) -> dict[str, str]:
        counts = {"REEL_NUM_THREADS": str(threads), "OMP_NUM_THREADS": str(threads), "REEL_OFFLINE": "1"}
        return dict(os.environ) | counts | self.peers.compiler_caches() | (avx2_variables() if self.avx2 else {})

    @contextmanager
    def serving(self, commands: dict[str, Command], threads: list[int]) -> Iterator[dict[str, Server]]:
        with ExitStack() as stack:
            servers = {}
            for side, command in commands.items():
                for count in threads:
                    server = stack.enter_context(closing(Server(command, count, self.environment(count))))
                    if self.avx2 and side != "jax" and "avx2" not in server.description.lower():
                        raise BenchError(f"this was not held to AVX2: {server.description}")
                    servers[f"{side}/{count}"] = server
                if not any(line.split(":")[0] == server.description.split(":")[0] for line in self.about):
                    self.about.append(server.description)
            yield servers

    def whole_process(self, command: Command, threads: int) -> tuple[float, float, str]:
        """Microseconds, peak bytes and output. A child of this process would inherit its peak; one of `time` not."""
        with tempfile.NamedTemporaryFile("r") as peak, on_cores(threads):
            timed: Command = ["time", "--format=%M", f"--output={peak.name}", *command]
            start = time.perf_counter()
            output = subprocess.check_output(timed, env=self.environment(threads), text=True)
            return (time.perf_counter() - start) * 1e6, int(peak.read()) * 1024, output

    def ours(self, program: str) -> Command:
        return [self.build / "benchmarks" / program]

    def sweeps(self) -> dict[str, Command]:
        return {"reel": self.ours("sweep"), "libtorch": [self.peers.on_libtorch(BENCHMARKS / "sweep/main.cpp")]}

    def workloads(self) -> Part:
        names = list(filter(self.wants, TARGETS["eager"]))
        commands = {"reel": self.ours("workloads"), "floor": self.ours("floors")}
        commands["libtorch"] = [self.peers.on_libtorch(BENCHMARKS / "peer/libtorch_workloads.cpp")]
        if self.with_python_peers:
            commands["jax"] = [self.peers.jax_python(), BENCHMARKS / "peer/jax_workloads.py"]
            commands["compiled"] = [self.peers.python(), BENCHMARKS / "peer/pytorch_workloads.py"]
        part = {}
        with self.serving(commands if names else {}, self.threads) as servers:
            for name in names:
                say(name)
                entrants = {label: (server, name) for label, server in servers.items()}
                for count in self.threads:
                    entrants[f"captured/{count}"] = (servers[f"reel/{count}"], f"{name}/captured")
                    if self.with_python_peers:
                        entrants[f"compiled/{count}"] = (servers[f"compiled/{count}"], f"{name}/compiled")
                    if name not in servers[f"floor/{count}"].ask("list"):
                        del entrants[f"floor/{count}"]
                for server, step in entrants.values():
                    server.make(step)
                part[name] = Race(entrants, 0.03).run(self.rounds or 9)
                for server in servers.values():
                    server.ask("drop")
        return part

    def sweep(
        self,
        servers: dict[str, Server],
        name: str,
        seconds: float,
        agree: Callable[[list[float], list[float]], bool],
        shortfalls: Callable[[Figures], list[str]],
    ) -> Figures:
        evidence = {label: server.make(name) for label, server in servers.items()}
        race = Race({label: (server, name) for label, server in servers.items()}, seconds)
        rounds = self.rounds or (2 if max(race.best.values()) > 1e4 else 4)
        # A disturbance is the likeliest cause of a shortfall, so then every side gets more turns.
        if shortfalls(race.run(rounds)) and max(race.best.values()) < 2e5:
            race.run(2 * rounds)
        for server in servers.values():
            server.ask("drop")
        same = all(agree(evidence[f"reel/{count}"], evidence[f"libtorch/{count}"]) for count in self.threads)
        return race.best | {"same": same}

    def models(self) -> Part:
        with self.serving(self.sweeps(), self.threads) as servers:
            names = filter(self.wants, cases.models(self.seed))
            return {name: self.sweep(servers, name, 0.01, cases.same_training, model_shortfalls) for name in names}

    def ops(self) -> Part:
        part = {}
        with self.serving(self.sweeps(), self.threads) as servers:
            ops = next(iter(servers.values())).ask("list")
            for size in cases.OP_SIZES:
                say(f"ops on {size}")
                for name in filter(self.wants, [f"{op}:{size}" for op in ops]):
                    part[name] = self.sweep(servers, name, 0.001, partial(cases.same_result, name), op_shortfalls)
        return part

    def scaling(self) -> Part:
        """Where a process's memory lies moves its time by a percent or two, so the median of several counts."""
        part: Part = {}
        for title, stack in cases.STACKS.items():
            if self.wants(title):
                trials = [self.growth_of(stack) for _ in range(GROWTH_TRIALS)]
                part[title] = {label: statistics.median(trial[label] for trial in trials) for label in trials[0]}
        return part

    def growth_of(self, stack: cases.Stack) -> Figures:
        """Each size has new processes, since a peak of memory cannot be undone."""
        with ExitStack() as running:
            entrants, figures = {}, {}
            for growth, size in cases.GROWTHS.items():
                for label, server in running.enter_context(self.serving(self.sweeps(), [1])).items():
                    server.make(stack.name(1, 1))  # so that loading the library's code is not counted
                    before = server.memory("VmRSS")
                    server.make(stack.name(*size))
                    figures[f"{growth}/memory/{label}"] = float(server.memory("VmHWM") - before)
                    entrants[f"{growth}/time/{label}"] = (server, stack.name(*size))
                figures[f"{growth}/work"] = stack.work(*size)
            return figures | Race(entrants, 0.1).run(self.rounds or 7)

    def mnist(self) -> Part:
        if self.mnist_folder is None:
            say("Leaving out mnist: give --mnist FOLDER, or set REEL_TEST_DATA")
            return {}
        figures: Figures = {}
        threads = max(self.threads)
        with tempfile.TemporaryDirectory() as folder:
            for name in MNIST_FILES:  # libtorch reads only plain files
                if (self.mnist_folder / name).exists():
                    shutil.copyfile(self.mnist_folder / name, Path(folder, name))
                else:
                    Path(folder, name).write_bytes(gzip.decompress((self.mnist_folder / f"{name}.gz").read_bytes()))
            for side, command in self.sweeps().items():
                elapsed, peak, output = self.whole_process([*command, "--mnist", str(threads), folder], threads)
                steps, accuracy = map(float, output.split())
                figures |= {f"time/{side}": elapsed, f"memory/{side}": peak}
                figures |= {f"steps/{side}": steps, f"accuracy/{side}": accuracy}
        return {"mnist": figures | {"threads": threads}}

    def also(self) -> Part:
        measures = [self.compile_xor, self.start_xor, self.int64_product, self.steady_memory, self.shared_session]
        return {measure.__name__: measure() for measure in measures if self.wants(measure.__name__)}

    def compile_our_xor(self) -> float:
        flags = [f"-I{self.build}/include", f"-L{self.build}", f"-Wl,-rpath,{self.build}", "-lreel"]
        return compile_program(ROOT / "tests/api/xor.cpp", flags, self.build / "benchmarks/xor") * 1e6

    def compile_xor(self) -> Figures:
        """libtorch's turn is long, so it has one, and reel's mean over a turn before and a turn after counts."""
        source = BENCHMARKS / "peer/libtorch_xor.cpp"
        before = self.compile_our_xor()
        theirs = compile_program(source, self.peers.libtorch_flags(), self.peers.place_for(source)) * 1e6
        return {"time/reel": (before + self.compile_our_xor()) / 2, "time/libtorch": theirs}

    def start_xor(self) -> Figures:
        self.compile_our_xor()
        programs = {
            "reel": self.ours("xor"),
            "libtorch": [self.peers.on_libtorch(BENCHMARKS / "peer/libtorch_xor.cpp")],
        }
        figures: Figures = {}
        for _ in range(self.rounds or 5):
            for side, command in programs.items():
                elapsed, peak, _ = self.whole_process(command, max(self.threads))
                for label, value in [(f"time/{side}", elapsed), (f"memory/{side}", peak)]:
                    figures[label] = min(value, figures.get(label, value))
        return figures

    def int64_product(self) -> Figures:
        with self.serving({"reel": self.ours("workloads")}, [1]) as servers:
            servers["reel/1"].make("int64_product")
            race = Race({"time/reel": (servers["reel/1"], "int64_product")}, 0)
            _, _, theirs = self.whole_process([self.peers.python(), BENCHMARKS / "peer/numpy_int64_product.py"], 1)
            return race.run(1) | {"time/numpy": float(theirs)}

    def steady_memory(self) -> Figures:
        growth: Figures = {}
        with self.serving({"reel": self.ours("workloads")}, [1]) as servers:
            server = servers["reel/1"]
            for name in ["xor", "fizzbuzz/captured"]:
                server.make(name)
                server.microseconds(name, 1000)
                before = server.memory("VmRSS")
                server.microseconds(name, 100_000)
                growth[name] = server.memory("VmRSS") - before
        return growth

    def shared_session(self) -> Figures:
        lines = subprocess.check_output(self.ours("serving"), env=self.environment(1), text=True).splitlines()
        return {name: float(value) for name, value in map(str.split, lines)}
