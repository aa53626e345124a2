"""What compare.py and bench.py share: their command line, the models and the program that runs reel."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from safetensors.numpy import load_file, save_file

ENCODINGS = ["F32", "BF16", "Q8_0", "Q6_K", "Q4_K", "Q4_0"]
MODELS = {"llama": "HuggingFaceTB/SmolLM2-135M-Instruct", "resnet": "timm/resnet18.a1_in1k"}


def parser_with(*models):
    parser = argparse.ArgumentParser()
    parser.add_argument("build", type=Path)
    parser.add_argument("cache", type=Path)
    for model in models:
        parser.add_argument(f"--{model}", type=Path)
    return parser


def folder_of(options, model):
    if getattr(options, model):
        return getattr(options, model)
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(MODELS[model], allow_patterns=["config.json", "tokenizer.json", "model.safetensors"]))


def probe(options, task, given, *more):
    """Runs a task of probe.cpp on a file or on arrays by name."""
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(given, dict):
            save_file(given, f"{folder}/in")
            given = f"{folder}/in"
        program = options.build / "tests/pretrained/pretrained_probe"
        subprocess.run([program, task, given, f"{folder}/out", *more], check=True)
        return load_file(f"{folder}/out")
