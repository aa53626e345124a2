"""Every function in the headers of ops can be called from C, with the same names and defaults.

Usage: REEL_LIBRARY=... test_signatures.py

signatures.txt lists those that have been released. With REEL_RECORD=1, new ones are added to it.
"""

import ctypes
import os
import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HEADERS = [*sorted((ROOT / "core/ops").glob("*.h")), ROOT / "autograd/grad.h", ROOT / "optim/clipping.h"]
# C has functions of its own for these, or they make no tensor.
ELSEWHERE = {"tensor", "from_blob", "copy_of", "manual_seed", "sgd_update", "adam_update"}
ELSEWHERE |= {"einsum_path", "to_string", "parse_quantization"}
NO_KIND_OF_ARGUMENT = ("LabelledTensor", "initializer_list")
# The defaults that differ. C may leave out what C++ would write as {}, and must give all parts of a packed tensor.
DEFAULTS_IN_C = {
    ("clamp", "low"): "none",
    ("batch_norm", "running_mean"): "none",
    ("batch_norm", "running_var"): "none",
}
DEFAULTS_IN_C |= {(name, part): None for name in ("dequantize", "qmatmul") for part in ("encoding", "columns")}

library = ctypes.CDLL(os.environ["REEL_LIBRARY"])


def plain(default):
    if default is None:
        return None
    default = default.strip().rpartition("::")[2]
    if default in ("{}", "nullopt", "cpu"):
        return "none"
    return float(default) if re.match(r"-?\d", default) else default


def variable(text):
    """The type, name and default in `const Ints& axes = {}`."""
    declaration, _, default = text.partition("=")
    kind, name = re.fullmatch(r"\s*(?:const )?(.*?)&? (\w+)\s*", declaration).groups()
    return kind, name, plain(default or None)


def declared():
    """Each overload's name in C, and its parameters with their structs taken apart."""
    texts = [re.sub(r"//.*", "", header.read_text()) for header in HEADERS]
    structs = dict(re.findall(r"(?ms)^struct (\w+) \{(.*?)^\};", "".join(texts)))
    del structs["ScaleFactors"]  # a list of numbers
    for text in texts:
        module = "".join(f"{name}." for name in re.findall(r"namespace reel::(\w+) \{", text))
        for name, listed in re.findall(r"(?m)^[\w:<>]+ (\w+)\(([^;]*)\);$", text):
            if name in ELSEWHERE or any(word in listed for word in NO_KIND_OF_ARGUMENT):
                continue
            parameters = []
            for kind, parameter, default in map(variable, " ".join(listed.split()).split(", ")):
                if kind in structs:
                    fields = [field for field in structs[kind].split(";") if field.strip() and "(" not in field]
                    fields = [field for field in fields if "ByName" not in field]
                    parameters += [variable(field)[1:] for field in fields]
                elif kind != "SourceLine":
                    parameters.append((parameter, default))
            yield module + name, [(each, DEFAULTS_IN_C.get((name, each), default)) for each, default in parameters]


def signatures_of(name):
    text = ctypes.c_char_p()
    library.reel_op_signature(name.encode(), ctypes.byref(text))
    return (text.value or b"").decode()


def all_signatures():
    count, name = ctypes.c_size_t(), ctypes.c_char_p()
    library.reel_op_count(ctypes.byref(count))
    for index in range(count.value):
        library.reel_op_name(ctypes.c_size_t(index), ctypes.byref(name))
        yield from signatures_of(name.value.decode()).splitlines()


def still_serves(signature, released):
    """It may have gained parameters with defaults, at its end."""
    call, results = released.split(") -> ")
    return re.fullmatch(rf"{re.escape(call)}(, \*|, \w+: [^,=]+ = [^,]+)*\) -> {re.escape(results)}", signature)


def offered(name):
    for listed in re.findall(r"\((.*)\) ->", signatures_of(name)):
        found = re.findall(r"(\w+): [\w|]+(?: = ([^,]+))?", listed)
        yield [(each, plain(default or None)) for each, default in found]


class Signatures(unittest.TestCase):
    def test_c_has_each_overload(self):
        overloads = list(declared())
        self.assertGreater(len(overloads), 200)
        for name, parameters in overloads:
            with self.subTest(name):
                self.assertIn(parameters, list(offered(name)))

    def test_released_signatures_stay(self):
        path = Path(__file__).with_name("signatures.txt")
        current, released = set(all_signatures()), set(path.read_text().splitlines())
        if os.environ.get("REEL_RECORD") == "1":
            released |= current
            path.write_text("".join(f"{line}\n" for line in sorted(released)))
        broken = [old for old in released - current if not any(still_serves(new, old) for new in current)]
        self.assertEqual(broken, [], "these have changed or gone")
        self.assertEqual(current - released, set(), "to release these: REEL_RECORD=1 scripts/test")


if __name__ == "__main__":
    unittest.main()
