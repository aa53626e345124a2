"""Reads the runs of reel's `parity` program, repeats each with PyTorch, and reports the differences."""

import argparse
import fnmatch
import importlib
import json
import re
import secrets
import subprocess
import sys
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import torch
from cases import CASES, add_namesakes, inputs_of

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]

# What counts as rounding, relative to a tensor's largest element or to 1. Among extreme values, each stands alone.
ROUNDING = {torch.float64: 1e-10, torch.float32: 5e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


@dataclass
class Run:
    name: str
    label: str
    params: list
    error: str
    given: dict
    results: dict


def read_tensors(stream):
    tensors = {}
    for _ in range(int(stream.readline())):
        name, dtype, shape = stream.readline().decode().split("\t")
        tensors[name] = None if dtype == "none" else torch.empty(json.loads(shape), dtype=getattr(torch, dtype))
        if tensors[name] is not None and tensors[name].numel() > 0:
            stream.readinto(tensors[name].view(-1).view(torch.uint8).numpy())
    return tensors


def read_runs(stream):
    while line := stream.readline():
        name, label, params, error = line.decode().rstrip("\n").split("\t", 3)
        yield Run(name, label, [int(p) for p in params.split()], error, read_tensors(stream), read_tensors(stream))


def difference(ours, theirs, tolerance, by_element):
    if ours.dtype != theirs.dtype or ours.shape != theirs.shape:
        return f"is {ours.dtype} {list(ours.shape)}; PyTorch's is {theirs.dtype} {list(theirs.shape)}"
    ours, theirs = ours.flatten(), theirs.flatten()
    agrees = ours == theirs
    if ours.is_floating_point() and not agrees.all():
        size = theirs.double().abs().nan_to_num(nan=0, posinf=0)
        allowed = max(tolerance, ROUNDING[ours.dtype]) * (size if by_element else size.max()).clamp(min=1)
        agrees |= ((ours.double() - theirs.double()).abs() <= allowed) | (ours.isnan() & theirs.isnan())
    if agrees.all():
        return None
    at = int(agrees.logical_not().nonzero()[0])
    return f"has {ours[at].item()} at {at}; PyTorch has {theirs[at].item()}"


LEFT_OUT = "left out"


def judge(run):
    """What is wrong with a run: a sentence, None, or LEFT_OUT."""
    case = CASES[run.name]
    if run.error:
        return f"reel threw: {run.error}"
    if case.unless is not None and case.unless(*inputs_of(run.given), *run.params):
        return LEFT_OUT
    try:
        wanted = case.results(run.given, run.params)
    except (RuntimeError, ValueError, IndexError, TypeError, ZeroDivisionError) as error:
        # reel takes integers and empty tensors in more places than PyTorch does.
        is_empty = any(x is not None and x.numel() == 0 for x in inputs_of(run.given))
        return LEFT_OUT if is_empty or not run.label.startswith("float") else f"PyTorch threw: {error}"
    if wanted.keys() != run.results.keys():
        return f"only one side has {sorted(wanted.keys() ^ run.results.keys())}"
    in_float32 = run.label.startswith("float32")
    tolerance = max(case.tolerance or 0, ROUNDING[torch.float32] if in_float32 else 0)
    for key, ours in run.results.items():
        if problem := difference(ours, wanted[key].detach(), tolerance, run.label.endswith("extreme")):
            return f"{key} {problem}"
    return None


def public_classes():
    """The layers and optimizers, other than those that serve as bases."""
    text = "".join(path.read_text() for folder in ["nn/layers", "optim"] for path in (ROOT / folder).glob("*.h"))
    pairs = re.findall(r"^class (\w+)(?: final)? : public (?:\w+::)*(\w+)", text, re.MULTILINE)
    return {name for name, _ in pairs} - {base for _, base in pairs}


def gaps(names, ops_without_row, is_chosen):
    """Whatever would go unchecked."""
    rows = re.findall(r"^\|([^|]*)\|", (ROOT / "docs/pytorch.md").read_text(), re.MULTILINE)
    listed = set(re.findall(r"`(\w+)`", "".join(rows)))
    unlisted = [name for name, case in CASES.items() if case.departs() and name.split()[0] not in listed]
    for missing, problem in [
        (ops_without_row, "the op has no row"),
        (set(names) - CASES.keys(), "has no case in Python"),
        (CASES.keys() - set(names), "has no row and no case in C++"),
        (public_classes() - {name.split()[0] for name in names}, "the class has no case"),
        (unlisted, "departs from PyTorch, but docs/pytorch.md does not list it"),
    ]:
        yield from (f"{name}: {problem}" for name in sorted(missing) if is_chosen(name))


def compare(program, seed, names):
    """Returns the first problem of each case that has one, and how many runs were compared and left out."""
    problems, compared, left_out = {}, Counter(), 0
    with subprocess.Popen([program, str(seed), *names], stdout=subprocess.PIPE) as reel:
        for run in read_runs(reel.stdout):
            verdict = LEFT_OUT if run.name in problems else judge(run)
            left_out += verdict is LEFT_OUT and run.name not in problems
            compared[run.name] += verdict is not LEFT_OUT
            if verdict not in (None, LEFT_OUT):
                problems[run.name] = f"{run.name}: {run.label}: {verdict}"
    found = [*problems.values(), *(f"{name}: no run was compared" for name in names if not compared[name])]
    if reel.returncode != 0:
        found.append(f"reel's side ended with status {reel.returncode}")
    return found, compared.total(), left_out


def main():
    parser = argparse.ArgumentParser(prog="check-parity")
    parser.add_argument("program", type=Path)
    parser.add_argument("--seed", type=int, default=secrets.randbits(32))
    parser.add_argument("patterns", nargs="*", metavar="NAME")
    arguments = parser.parse_intermixed_args()

    def is_chosen(name):
        patterns = arguments.patterns or ["*"]
        return any(fnmatch.fnmatchcase(text, pattern) for pattern in patterns for text in [name, name.split()[0]])

    for path in sorted(HERE.glob("*_cases.py")):
        importlib.import_module(path.stem)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.manual_seed(arguments.seed)
    print(f"PyTorch {torch.__version__}, seed {arguments.seed}", flush=True)

    listing = subprocess.check_output([arguments.program], text=True)
    names, ops_without_row = (part.splitlines() for part in listing.split("\n\n"))
    add_namesakes(names)
    chosen = [name for name in names if is_chosen(name) and name in CASES and CASES[name].results is not None]
    problems, compared, left_out = compare(arguments.program, arguments.seed, chosen)
    problems += gaps(names, ops_without_row, is_chosen)
    if not chosen:
        problems.append("no case that can be compared has such a name")
    print(*problems, sep="\n", end="\n" if problems else "")
    print(f"{len(chosen)} cases, {compared} runs compared, {left_out} left out, {len(problems)} problems")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
