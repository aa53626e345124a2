"""The command line of scripts/bench, which builds reel's programs and then runs this with BUILD and CACHE first."""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from bench import Peers, say
from bench_chart import chart
from bench_measure import Bench
from bench_tables import TABLES, TARGETS
from bench_turns import BenchError

VERSION = 1  # of the file of results
Saved = dict[str, Any]  # for each part, its cases, the programs' descriptions, and whether they were held to AVX2


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def counts(text: str) -> list[int]:
    return sorted(set(map(positive, text.split(","))))


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"'{text}' is not a regular expression: {error}") from None


def parse(build: Path, arguments: list[str]) -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0))
    data = os.environ.get("REEL_TEST_DATA")
    parser = argparse.ArgumentParser(prog="scripts/bench", usage="see scripts/bench --help", add_help=False)
    parser.add_argument("--threads", type=counts, default=[1, 2][:cores])
    parser.add_argument("--rounds", type=positive)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=pattern, default="")
    parser.add_argument("--mnist", type=Path, default=Path(data, "mnist") if data else None)
    parser.add_argument("--results", type=Path, default=build / "bench.json")
    parser.add_argument("--chart", type=Path)
    for flag in ["--avx2", "--libtorch-only", "--saved", "--markdown"]:
        parser.add_argument(flag, action="store_true")
    parser.add_argument("parts", nargs="*")
    options = parser.parse_intermixed_args(arguments)
    if unknown := [part for part in options.parts if part not in [*TABLES, "all"]]:
        parser.error(f"no part '{unknown[0]}'. There are: {' '.join(TABLES)} all. For one case, use --only")
    if max(options.threads) > cores:
        parser.error(f"{max(options.threads)} threads need as many cores, and there are {cores}")
    if "all" in options.parts or (options.saved and not options.parts):
        options.parts = list(TABLES)
    options.parts = options.parts or ["workloads", "also"]
    return options


def load(file: Path) -> Saved:
    try:
        content = json.loads(file.read_text())
    except ValueError:
        content = None
    if not isinstance(content, dict) or content.get("reel_bench") != VERSION:
        raise BenchError(f"{file} does not hold results of scripts/bench in version {VERSION}")
    parts: Saved = content["parts"]
    return parts


def save(file: Path, parts: Saved) -> None:
    draft = file.with_name(f"{file.name}.{os.getpid()}")
    draft.write_text(json.dumps({"reel_bench": VERSION, "parts": parts}, indent=1) + "\n")
    draft.replace(file)


def measure(build: Path, cache: Path, options: argparse.Namespace) -> Saved:
    """Each part is saved as it ends, in place of the same part's earlier results."""
    earlier = load(options.results) if options.results.exists() else {}
    fresh: Saved = {}
    for part in options.parts:
        start = time.monotonic()
        bench = Bench(
            build,
            Peers(cache),
            options.threads,
            options.rounds,
            options.avx2,
            options.seed,
            not options.libtorch_only,
            options.mnist,
            lambda name: options.only.search(name) is not None,
        )
        if cases := getattr(bench, part)():
            fresh[part] = {"about": bench.about, "avx2": options.avx2, "cases": cases}
            save(options.results, earlier | fresh)
            say(f"Measured {part} in {time.monotonic() - start:.0f} s")
    return fresh


def show(parts: Saved, markdown: bool) -> bool:
    """Returns whether every target holds."""
    bullet = "- " * markdown
    about = {line.split(":")[0]: line for part in reversed(parts.values()) for line in part["about"]}
    print(*(bullet + line for line in about.values()), sep="\n")
    misses = []
    for name, part in parts.items():
        for table in TABLES[name](part["cases"], part["avx2"]):
            table.title += ", held to AVX2" * part["avx2"]
            print("", *table.lines(markdown), sep="\n")
            misses += table.misses
    print("\nMissed:" + "\n" * markdown if misses else "\nEvery target holds.")
    for miss in misses:
        print(f"{bullet or '  '}{miss}")
    return not misses


def main(build: Path, cache: Path, arguments: list[str]) -> int:
    options = parse(build, arguments)
    parts = load(options.results) if options.saved else measure(build, cache, options)
    parts = {name: parts[name] for name in options.parts if name in parts}
    if not parts:
        raise BenchError(f"no case of {', '.join(options.parts)} {'is saved' if options.saved else 'was measured'}")
    held = show(parts, options.markdown)
    if options.chart:
        cases = parts.get("workloads", {}).get("cases", {})
        if not cases.keys() & TARGETS["training"]:
            raise BenchError("the chart needs the results of a training workload")
        options.chart.write_text(chart(cases))
    return 0 if held else 1


if __name__ == "__main__":
    try:
        sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    except subprocess.CalledProcessError as error:
        say(f"scripts/bench: {' '.join(map(str, error.cmd))} ended with status {error.returncode}")
    except (BenchError, OSError) as error:
        say(f"scripts/bench: {error}")
    sys.exit(2)
