"""Checks reel's ONNX import and export against onnx and ONNX Runtime. scripts/check-onnx runs it.

Usage: compare_onnx.py TESTS_BUILD_FOLDER CASES [PART...]
"""

import os
import re
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

LEAST_PASSING = 630
# A refusal must name the op, the attribute or the type.
NAMED = r"not import the ops? '|the attribute '|has the type \w+|is not a tensor|training_mode|must be bfloat16"


def differs(got, want, rtol, atol):
    if got.shape != want.shape:
        return f"has the shape {got.shape}, not {want.shape}"
    if got.dtype != want.dtype:
        return f"is {got.dtype}, not {want.dtype}"
    if want.dtype.kind != "f":
        return None if np.array_equal(got, want) else "has other values"
    got, want = got.astype(np.float64), want.astype(np.float64)
    far = ~np.isclose(got, want, rtol, atol, equal_nan=True)
    return f"has {got[far][0]}, not {want[far][0]}" if far.any() else None


def storable(array):
    """As an npz file can hold it. Types that reel lacks are refused before the inputs are read."""
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    return array if array.dtype.kind in "biuf" else np.zeros(0)


def stored_arrays(folder, kind, declared):
    arrays = {}
    for i, value in enumerate(declared):
        file = folder / "test_data_set_0" / f"{kind}_{i}.pb"
        if value.type.HasField("tensor_type") and file.exists():
            arrays[value.name] = storable(numpy_helper.to_array(onnx.load_tensor(file)))
    return arrays


def run_in_reel(tests, model, inputs, scratch):
    """The outputs, or else the finished process."""
    np.savez(scratch / "in.npz", **inputs)
    command = [tests / "formats/onnx_run", model, scratch / "in.npz", scratch / "out.npz"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    return dict(np.load(scratch / "out.npz")) if process.returncode == 0 else process


def check_cases(tests, cases, scratch):
    if not cases or not Path(cases).exists():
        print("node tests: skipped, since there are none")
        return
    if Path(cases).is_file():
        with tarfile.open(cases) as archive:
            archive.extractall(scratch / "cases")
        cases = scratch / "cases"
    counts = Counter()
    for model in sorted(Path(cases).rglob("model.onnx")):
        graph = onnx.load(model).graph
        got = run_in_reel(tests, model, stored_arrays(model.parent, "input", graph.input), scratch)
        if isinstance(got, dict):
            wanted = stored_arrays(model.parent, "output", graph.output)
            problems = [differs(got[name], want, 1e-3, 1e-7) for name, want in wanted.items()]
            problem, outcome = next(filter(None, problems), None), "pass"
        else:
            is_clean = got.returncode == 1 and re.search(NAMED, got.stderr)
            problem, outcome = None if is_clean else f"status {got.returncode}: {got.stderr}", "are refused by name"
        counts["fail" if problem else outcome] += 1
        if problem:
            yield f"{model.parent.name}: {problem}"
    print("node tests:", ", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    if counts["pass"] < LEAST_PASSING:
        yield f"fewer than {LEAST_PASSING} node tests pass"


def runtime_session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def check_models(tests, _, scratch):
    subprocess.run([tests / "formats/export_models", scratch], check=True)
    for name in ("convnet", "gru", "lstm", "gpt"):
        model = scratch / f"{name}.onnx"
        onnx.checker.check_model(model, full_check=True)
        for batch in (1, 5):
            arrays = np.load(scratch / f"{name}.{batch}.npz")
            inputs, want = {"input": arrays["input"]}, arrays["output"]
            (theirs,) = runtime_session(model).run(None, inputs)
            print(f"{name}, batch {batch}: ONNX Runtime is within {np.abs(theirs - want).max():.1e}")
            ours = run_in_reel(tests, model, inputs, scratch)
            for who, got in (("ONNX Runtime", theirs), ("reel", ours["output"])):
                if problem := differs(got, want, 0, 1e-4):
                    yield f"{name}, batch {batch}: in {who}, the output {problem}"


def check_op_table(tests, _, scratch):
    """Export and import could share a mistake, so ONNX Runtime runs the round trip's files too."""
    environment = os.environ | {"REEL_ONNX_SAMPLES": str(scratch)}
    subprocess.run([tests / "onnx/test_onnx", "--gtest_brief=1", "--gtest_filter=*Row*"], env=environment, check=True)
    counts = Counter()
    for model in sorted(scratch.glob("*.onnx")):
        arrays = dict(np.load(model.with_suffix(".npz")))
        try:
            onnx.checker.check_model(model, full_check=True)
            if any(value.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16 for value in ports_of(model)):
                counts["have bfloat16, which NumPy lacks"] += 1
                continue
            session = runtime_session(model)
            results = session.run(None, {value.name: arrays[value.name] for value in session.get_inputs()})
        except Exception as error:
            if re.search("NOT_IMPLEMENTED|does not support double", str(error)):
                counts["need a kernel that ONNX Runtime lacks"] += 1
            else:
                yield f"{model.stem}: {error}"
            continue
        counts["run"] += 1
        for value, got in zip(session.get_outputs(), results, strict=True):
            want = arrays[value.name]
            tolerance = 2e-2 if want.dtype == np.float16 else 1e-4
            if problem := differs(got, want, tolerance, tolerance):
                yield f"{model.stem}: {value.name} {problem}"
    print("op table:", ", ".join(f"{count} {outcome}" for outcome, count in counts.items()))


def ports_of(model):
    graph = onnx.load(model).graph
    return [*graph.input, *graph.output]


def variants():
    """Forms of ops that the node tests lack: op, opset, inputs, number of outputs, attributes."""
    draw = np.random.default_rng(0)

    def x(*shape):
        return draw.standard_normal(shape).astype(np.float32)

    def ints(*values):
        return np.array(values, np.int64)

    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        extras = [{}, {"clip": 0.7}, *{"GRU": [{"linear_before_reset": 1}], "LSTM": [{"peepholes": 1}]}.get(op, [])]
        for direction, count in (("reverse", 1), ("bidirectional", 2)):
            for extra in extras:
                inputs = [x(5, 3, 2), x(count, 4 * gates, 2), x(count, 4 * gates, 4), x(count, 8 * gates)]
                inputs += [np.array([5, 2, 4], np.int32), x(count, 3, 4)] + [x(count, 3, 4)] * (op == "LSTM")
                inputs += [x(count, 12)] * ("peepholes" in extra)
                attributes = {key: value for key, value in extra.items() if key != "peepholes"}
                yield op, 14, inputs, 2 + (op == "LSTM"), {"hidden_size": 4, "direction": direction, **attributes}
    for axes in (1, 2, 3):
        image, strides, pads = (7, 6, 5)[:axes], [2, 1, 3][:axes], [1, 0, 2][:axes] + [2, 1, 0][:axes]
        for padding in ({"pads": pads}, {"auto_pad": "SAME_LOWER"}, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "VALID"}):
            window = {"strides": strides, **padding}
            yield "Conv", 11, [x(2, 4, *image), x(6, 2, *[3] * axes), x(6)], 1, {"group": 2, **window}
            yield "ConvTranspose", 11, [x(2, 4, *image), x(4, 3, *[3] * axes), x(6)], 1, {"group": 2, **window}
            for ceil_mode in (0, 1)[: 1 + ("pads" in padding)]:
                pool = {"kernel_shape": [3] * axes, "ceil_mode": ceil_mode, **window}
                yield from (("MaxPool", 12, [x(2, 3, *image)], outputs, pool) for outputs in (1, 2))
                yield from (("AveragePool", 19, [x(2, 3, *image)], 1, {"count_include_pad": i, **pool}) for i in (0, 1))
    yield "ConvTranspose", 11, [x(1, 1, 3, 3), x(1, 2, 3, 3)], 1, {"strides": [3, 2], "output_shape": [10, 8]}
    yield "ConvTranspose", 11, [x(1, 1, 3, 3), x(1, 2, 3, 3)], 1, {"strides": [3, 2], "output_shape": [8, 6]}
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield "Pad", 19, [x(4, 5), ints(2, 0, 1, 3)], 1, {"mode": mode}
        yield "Pad", 19, [x(4, 5), ints(-1, 2, 0, -1)], 1, {"mode": mode}
    for reduction in ("add", "mul", "max", "min"):
        yield "ScatterElements", 18, [x(3, 4), draw.integers(-3, 3, (7, 4)), x(7, 4)], 1, {"reduction": reduction}
    for start, end, step in ((-9, 9, 2), (9, -9, -2), (3, 1, 1), (-2, -(2**63), -1), (1, 2**63 - 1, 3), (0, -1, 1)):
        yield "Slice", 13, [x(2, 6), ints(start), ints(end), ints(-1), ints(step)], 1, {}
    yield "Softmax", 11, [x(2, 3, 4)], 1, {}
    yield "Clip", 7, [x(9)], 1, {"min": -0.5, "max": 0.2}
    yield "Pad", 7, [x(2, 2)], 1, {"pads": [1, 0, 0, 2], "value": 1.5}
    yield "Slice", 9, [x(4, 5)], 1, {"starts": [1], "ends": [-1], "axes": [1]}
    yield "Split", 11, [x(5, 2)], 2, {"split": [1, 4]}
    yield "TopK", 9, [x(2, 5)], 2, {"k": 2}
    yield "InstanceNormalization", 13, [x(2, 3, 4, 2), x(3), x(3)], 1, {}
    yield "Round", 13, [np.array([0.5, 1.5, -2.5, 2.4], np.float32)], 1, {}
    yield "Size", 13, [x(2, 3)], 1, {}
    yield "MatMul", 13, [draw.integers(-9, 9, (2, 3)), draw.integers(-9, 9, (3, 4))], 1, {}
    yield "Einsum", 13, [x(2, 3, 4), x(4, 5)], 1, {"equation": "...j, jk -> ...k"}


def check_variants(tests, _, scratch):
    """Each runs twice: with numbers for the first input's sizes, and with symbols. The other inputs are constants."""
    count = 0
    for op, opset, (first, *rest), outputs, attributes in variants():
        names = [f"y{i}" for i in range(outputs)]
        constants = [numpy_helper.from_array(array, f"c{i}") for i, array in enumerate(rest)]
        node = helper.make_node(op, ["x", *(each.name for each in constants)], names, **attributes)
        for shape in (first.shape, [None] * first.ndim):
            port = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(first.dtype), shape)
            graph = helper.make_graph([node], op, [port], map(helper.make_empty_tensor_value_info, names), constants)
            model = scratch / "model.onnx"
            onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8), model)
            got = run_in_reel(tests, model, {"x": first}, scratch)
            count += 1
            for name, want in zip(names, runtime_session(model).run(None, {"x": first}), strict=True):
                if problem := differs(got[name], want, 1e-4, 1e-4) if isinstance(got, dict) else got.stderr:
                    yield f"{op} {attributes} of {shape}: {name} {problem}"
    print(f"variants: {count} run")


def main(tests, cases, *parts):
    checks = {"cases": check_cases, "variants": check_variants, "models": check_models, "table": check_op_table}
    problems = 0
    for part in parts or checks:
        with tempfile.TemporaryDirectory() as scratch:
            for problem in checks[part](Path(tests), cases, Path(scratch)):
                print("FAILED", problem)
                problems += 1
    print(f"{problems} problems")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) >= 3 else __doc__)
