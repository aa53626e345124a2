"""The checks of scripts/check-pretrained. Each yields what it found, and whether that is good."""

import random
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import MagicMock

import gguf
import numpy as np
from probe import ENCODINGS, folder_of, parser_with, probe
from tokenizers import Tokenizer

PROSE = (Path(__file__).parents[2] / "LICENSE").read_text()


def blocks(options):
    draws = np.random.default_rng(0)
    values = draws.standard_t(5, (64, 1024)).astype(np.float32)
    encoded = probe(options, "encode", dict.fromkeys(ENCODINGS[1:], values))
    wanted = {}
    with tempfile.TemporaryDirectory() as folder:
        writer = gguf.GGUFWriter(f"{folder}/file", "llama")
        writer.add_array("list", [3, -4])
        for name, ours in encoded.items():
            kind = gguf.GGMLQuantizationType[name]
            packed = np.concatenate([ours, draws.integers(0, 256, (2000, ours.shape[1]), np.uint8)])
            writer.add_tensor(name, packed, raw_dtype=kind)
            with np.errstate(all="ignore"):
                wanted[name] = gguf.dequantize(packed, kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        got = probe(options, "gguf", f"{folder}/file")
    yield "metadata", got["list"].tolist() == [3, -4]
    for name, want in wanted.items():
        same = (got[name].view(np.uint32) == want.view(np.uint32)) | (np.isnan(got[name]) & np.isnan(want))
        yield f"{name}: {(~same).sum()} of {same.size} decoded values differ in a bit", same.all()
        error = np.linalg.norm(want[: len(values)] - values) / np.linalg.norm(values)
        kind = gguf.GGMLQuantizationType[name if not name.endswith("_K") else "Q4_0"]  # gguf encodes no others
        theirs = np.linalg.norm(gguf.dequantize(gguf.quantize(values, kind), kind) - values) / np.linalg.norm(values)
        yield f"{name}: encoding loses {error:.5f}, and gguf's {kind.name} {theirs:.5f}", error <= 1.01 * theirs


def tokenizer(options):
    folder = folder_of(options, "llama")
    pieces = [*"ab Z'\t\n\r.,-09é́ß中文한ع٣½Ⅷ²😀\u200d\u00a0\u2003\u3000\x00\x04\x1c\x85"]
    pieces += ["'ll", "'S", "  ", "<|im_end|>", "<|"]
    draws = random.Random(0)
    texts = [PROSE, Path(__file__).read_text(), " " * 999, "a" * 9999]
    texts += ["".join(draws.choices(pieces, k=draws.randrange(40))) for _ in range(3000)]
    got = probe(options, "tokenize", {str(i): np.frombuffer(t.encode(), np.uint8) for i, t in enumerate(texts)}, folder)
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    wrong = [text for i, text in enumerate(texts) if got[str(i)].tolist() != reference.encode(text).ids]
    yield f"{len(wrong)} of {len(texts)} texts differ {wrong[:1] or ''}", not wrong


def logits_match(got, want):
    difference = np.abs(got["logits"] - want.detach().numpy()).max()
    return f"logits {list(want.shape)} differ by at most {difference:.1e}", difference <= 1e-3


def llama(options):
    import torch
    from transformers import LlamaForCausalLM

    folder = folder_of(options, "llama")
    tokens = np.array(Tokenizer.from_file(str(folder / "tokenizer.json")).encode(PROSE).ids[:80])
    model = LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
    yield logits_match(probe(options, "llama", {"x": tokens}, folder), model(torch.tensor(tokens)[None]).logits[0])


def resnet(options):
    import torch
    from safetensors.torch import load_file

    # timm imports these for its data pipeline and for other models.
    for name in ["", ".ops", ".ops.misc", ".transforms", ".transforms.functional", ".datasets"]:
        sys.modules[f"torchvision{name}"] = MagicMock(FrozenBatchNorm2d=type("Unused", (), {}))
    import timm

    folder = folder_of(options, "resnet")
    model = timm.create_model("resnet18").eval()
    model.load_state_dict(load_file(folder / "model.safetensors"))
    pictures = np.random.default_rng(0).standard_normal((2, 3, 224, 224), np.float32)
    yield logits_match(probe(options, "resnet", {"x": pictures}, folder), model(torch.tensor(pictures)))


def convnet(options):
    weights = options.cache / "pretrained/mnist.safetensors"
    if not weights.exists():
        subprocess.run([options.build / "examples/mnist", "--output", f"{weights}.new"], check=True)
        Path(f"{weights}.new").rename(weights)
    scores = probe(options, "convnet", weights, *ENCODINGS)
    for name in ENCODINGS:
        right, size = scores[name]
        yield f"{name}: {right / 100:.2f}% in {size / 1000:.0f} kB", scores["F32"][0] - right <= 30


def main():
    checks = {check.__name__: check for check in [blocks, tokenizer, llama, resnet, convnet]}
    parser = parser_with("llama", "resnet")
    parser.add_argument("checks", nargs="*", choices=checks)
    options = parser.parse_intermixed_args()
    failed = False
    for name in options.checks or checks:
        for finding, is_good in checks[name](options):
            print(f"{'ok    ' if is_good else 'FAILED'} {name}: {finding}", flush=True)
            failed |= not is_good
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
