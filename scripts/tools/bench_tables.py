"""Turns the figures of scripts/bench into tables, and holds them to benchmarks/targets.toml."""

import statistics
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from bench import BENCHMARKS, duration

Figures = dict[str, float]  # times are in microseconds, and memory in bytes
Part = dict[str, Figures]

TARGETS = tomllib.loads((BENCHMARKS / "targets.toml").read_text())
PEERS = {"libtorch": "libtorch", "jax": "JAX", "compiled": "torch.compile"}


@dataclass
class Table:
    title: str
    head: list[str]
    rows: list[list[str]] = field(default_factory=list)
    misses: list[str] = field(default_factory=list)

    def judged(self, what: str, ratio: float, least: float | None) -> str:
        """A cell for a ratio, with its target."""
        if least is None:
            return times(ratio)
        if ratio < least:
            self.misses.append(f"{what}: {ratio:.3f}x, for a target of {least:g}x")
        return f"{times(ratio)} {'<' if ratio < least else '≥'} {least:g}"

    def lines(self, markdown: bool) -> list[str]:
        if markdown:
            rows = [[f"**{cell}**" if " < " in cell or " > " in cell else cell for cell in row] for row in self.rows]
            head, *body = (f"| {' | '.join(row)} |" for row in [self.head, *rows])
            return [f"### {self.title}", "", head, "|---" * len(self.head) + "|", *body]
        widths = [max(map(len, column)) for column in zip(self.head, *self.rows, strict=True)]
        return [self.title, *("  ".join(map(str.ljust, row, widths)).rstrip() for row in [self.head, *self.rows])]


def times(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 10 else 1 if ratio < 100 else 0}f}x"


def mebibytes(size: float) -> str:
    return f"{size / 2**20:.1f} MiB"


def thread_counts(figures: Figures) -> list[int]:
    return sorted(int(label.removeprefix("reel/")) for label in figures if label.startswith("reel/"))


def threads_text(count: int) -> str:
    return f"{count} thread{'s' * (count != 1)}"


def slower(figures: Figures, first: str, second: str) -> list[str]:
    """Says so if reel's `first` time is beyond its `second`."""
    if first in figures and second in figures and figures[first] > figures[second] * (1 + TARGETS["noise"]):
        return [f"{first} takes {figures[first] / figures[second]:.2f} times as long as {second}"]
    return []


def speed_up(figures: Figures, threads: int) -> float:
    return figures[f"libtorch/{threads}"] / figures[f"reel/{threads}"]


def shortfalls(figures: Figures, least: float) -> list[str]:
    found = [] if figures.get("same", True) else ["the results differ from libtorch's"]
    for count in thread_counts(figures):
        if (ratio := speed_up(figures, count)) < least:
            found.append(f"{ratio:.3f}x on {threads_text(count)}, for a target of {least:g}x")
    return found + slower(figures, "reel/2", "reel/1")


def model_shortfalls(figures: Figures) -> list[str]:
    return shortfalls(figures, TARGETS["sweeps"]["models"])


def op_shortfalls(figures: Figures) -> list[str]:
    return shortfalls(figures, TARGETS["sweeps"]["ops"])


def workload_table(part: Part, count: int, avx2: bool) -> Table:
    """A cell for JAX, torch.compile or the floor has the eager figure and then the captured one."""
    some = next(iter(part.values()))
    others = [peer for peer in PEERS if peer != "libtorch" and f"{peer}/{count}" in some]
    head = ["Workload", "libtorch", "Eager", "Speed-up", "Captured", "Speed-up"]
    head += [*(f"Over {PEERS[peer]}" for peer in others), "Share of the floor"]
    table = Table(f"Workloads on {threads_text(count)}", head)
    for name, figures in part.items():
        ours = {"eager": figures[f"reel/{count}"], "captured": figures[f"captured/{count}"]}
        theirs = figures[f"libtorch/{count}"]
        row = [name, duration(theirs)]
        for form, time in ours.items():
            least = TARGETS[form].get(name) if count == 1 else None
            if avx2:
                least = 1 if name in TARGETS["training"] else None
            row += [duration(time), table.judged(f"{name}, {form}", theirs / time, least)]
        row += [", ".join(times(figures[f"{peer}/{count}"] / time) for time in ours.values()) for peer in others]
        floor = figures.get(f"floor/{count}")
        row.append(", ".join(f"{floor / time:.0%}" for time in ours.values()) if floor else "")
        table.rows.append(row)
        if count == 1:
            table.misses += [f"{name}: {miss}" for miss in slower(figures, "captured/1", "reel/1")]
    return table


def workloads(part: Part, avx2: bool) -> Iterator[Table]:
    counts = thread_counts(next(iter(part.values())))
    yield from (workload_table(part, count, avx2) for count in counts)
    if {1, 2} <= set(counts):
        table = Table("Two threads against one", ["Workload", "Eager", "Captured", "libtorch"])
        for name, figures in part.items():
            row = [name]
            for side in ["reel", "captured"]:
                gain = figures[f"{side}/1"] / figures[f"{side}/2"]
                row.append(table.judged(f"{name}, {side}/2 over {side}/1", gain, TARGETS["two_threads"].get(name)))
                table.misses += [f"{name}: {miss}" for miss in slower(figures, f"{side}/2", f"{side}/1")]
            table.rows.append([*row, times(figures["libtorch/1"] / figures["libtorch/2"])])
        yield table


def summary(title: str, part: Part, find: Callable[[Figures], list[str]], least: float) -> Table:
    table = Table(title, ["Threads", "Cases", "Lowest", "Median", "Highest", f"Below {least:g}x"])
    for count in thread_counts(next(iter(part.values()))):
        ratios = [speed_up(figures, count) for figures in part.values()]
        spread = [times(statistic) for statistic in (min(ratios), statistics.median(ratios), max(ratios))]
        table.rows.append([str(count), str(len(ratios)), *spread, str(sum(ratio < least for ratio in ratios))])
    table.misses = [f"{name}: {miss}" for name, figures in part.items() for miss in find(figures)]
    return table


def models(part: Part, _avx2: bool) -> Iterator[Table]:
    counts = thread_counts(next(iter(part.values())))
    head = [text for count in counts for text in (threads_text(count), "Speed-up")]
    table = Table("Random models: a training step", [*head, "Model"])
    for name, figures in part.items():
        cells = [text for n in counts for text in (duration(figures[f"reel/{n}"]), times(speed_up(figures, n)))]
        table.rows.append([*cells, name])
    yield table
    yield summary("Random models: speed-up over libtorch", part, model_shortfalls, TARGETS["sweeps"]["models"])


def ops(part: Part, _avx2: bool) -> Iterator[Table]:
    counts = thread_counts(next(iter(part.values())))
    names, sizes = (list(dict.fromkeys(name.split(":")[side] for name in part)) for side in (0, 1))
    table = Table(f"Single ops: speed-up over libtorch, by threads ({', '.join(map(str, counts))})", ["Op", *sizes])
    for name in names:
        row = [part.get(f"{name}:{size}") for size in sizes]
        table.rows.append(
            [name, *(", ".join(times(speed_up(each, n)) for n in counts) if each else "" for each in row)]
        )
    yield table
    yield summary("Single ops: speed-up over libtorch", part, op_shortfalls, TARGETS["sweeps"]["ops"])


def scaling(part: Part, _avx2: bool) -> Iterator[Table]:
    head = ["Model", "Ten times the", "Work", "Time", "libtorch's", "Memory", "libtorch's", "Peak", "libtorch's"]
    table = Table("Growth on one thread", head)
    for name, figures in part.items():
        for growth in ["batch", "depth"]:
            work = figures[f"{growth}/work"] / figures["base/work"]
            row = [name, growth, times(work)]
            for cost in ["time", "memory"]:
                labels = [f"{cost}/{side}/1" for side in ("reel", "libtorch")]
                ours, theirs = (figures[f"{growth}/{label}"] / max(figures[f"base/{label}"], 1) for label in labels)
                beyond = ours > work
                if beyond:
                    table.misses.append(f"{name}, ten times the {growth}: {ours:.2f}x the {cost}, {work:.2f}x the work")
                row += [times(ours) + f" > {work:.1f}" * beyond, times(theirs)]
            table.rows.append(row + [mebibytes(figures[f"{growth}/memory/{side}/1"]) for side in ("reel", "libtorch")])
    yield table


def mnist(part: Part, _avx2: bool) -> Iterator[Table]:
    figures = part["mnist"]
    title = f"A whole process to 98.5% on MNIST, on {threads_text(int(figures['threads']))}"
    table = Table(title, ["Library", "Time", "Peak memory", "Steps", "Accuracy"])
    for side in ["reel", "libtorch"]:
        costs = [duration(figures[f"time/{side}"]), mebibytes(figures[f"memory/{side}"])]
        table.rows.append([side, *costs, f"{figures[f'steps/{side}']:.0f}", f"{figures[f'accuracy/{side}']:.2%}"])
    yield table


def also(part: Part, _avx2: bool) -> Iterator[Table]:
    table = Table("Also", ["Measure", "reel", "Peer", "Ratio"])
    targets = TARGETS["also"]
    for name, title, cost, peer in [
        ("compile_xor", "compile and link xor", "time", "libtorch"),
        ("start_xor", "start and finish xor", "time", "libtorch"),
        ("start_xor_memory", "xor's peak memory", "memory", "libtorch"),
        ("int64_product", "int64 product, 1500 cubed", "time", "NumPy"),
    ]:
        if figures := part.get(name.removesuffix("_memory")):
            ours, theirs = figures[f"{cost}/reel"], figures[f"{cost}/{peer.lower()}"]
            text = duration if cost == "time" else mebibytes
            ratio = table.judged(title, theirs / ours, targets[name])
            table.rows.append([title, text(ours), f"{peer} {text(theirs)}", ratio])
    for name, growth in part.get("steady_memory", {}).items():
        table.rows.append([f"memory added by 100,000 steps of {name}", f"{growth / 1024:.0f} KiB", "", ""])
        if growth > targets["steady_memory"]:
            table.misses.append(f"{name}: 100,000 steps added {growth:.0f} bytes")
    if figures := part.get("shared_session"):
        for form in ["session", "eager"]:
            latencies = ", ".join(duration(figures[f"{form}_p{percent}"]) for percent in ["50", "99", "99.9"])
            table.rows.append([f"infer_mlp's p50, p99 and p99.9, {form}", latencies, "", ""])
        title = "two threads on one session, over one"
        table.rows.append([title, "", "", table.judged(title, figures["two_threads"], targets["shared_session"])])
    yield table


TABLES = {tables.__name__: tables for tables in (workloads, also, models, ops, scaling, mnist)}
