"""The table of scripts/bench-llama."""

import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
from probe import ENCODINGS, folder_of, parser_with, probe
from tokenizers import Tokenizer

PASSAGES, LENGTH = 4, 512
THREADS = os.environ.setdefault("REEL_NUM_THREADS", str(len(os.sched_getaffinity(0))))


def write_gguf(folder, path):
    """The model in float32, for a tokenizer of SmolLM's kind."""
    from safetensors.torch import load_file

    config = json.loads((folder / "config.json").read_text())
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get))
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_add_bos_token(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    size = config["hidden_size"] // config["num_attention_heads"]
    for name, stored in load_file(folder / "model.safetensors").items():
        weight = stored.float().numpy()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp turns neighbouring features together
            weight = weight.reshape(-1, 2, size // 2, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
        writer.add_tensor(names.get_name(name, [".weight"]), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_cpp(options, program, *arguments):
    command = [options.cache / "llama.cpp/bin" / program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        sys.exit(f"{program} failed:\n{done.stderr[-2000:]}")
    return done


def gguf_file(options, folder, encoding):
    weights = (folder / "model.safetensors").resolve()
    key = hashlib.sha256(f"{weights} {weights.stat().st_mtime}".encode()).hexdigest()[:16]
    path = options.cache / "pretrained" / f"{key}-{encoding}.gguf"
    if not path.exists():
        if encoding == "F32":
            write_gguf(folder, f"{path}.new")
        else:
            # llama.cpp cannot pad rows, so for blocks of 256 it must choose its own mix of encodings.
            pure = [] if encoding.endswith("_K") else ["--pure"]
            llama_cpp(options, "llama-quantize", *pure, gguf_file(options, folder, "F32"), f"{path}.new", encoding)
        Path(f"{path}.new").rename(path)
    return path


def main():
    parser = parser_with("llama")
    parser.add_argument("--text", type=Path)
    options = parser.parse_args()
    folder = folder_of(options, "llama")
    text = options.text.read_text()[: 10 * PASSAGES * LENGTH] if options.text else ""
    tokens = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids[: PASSAGES * LENGTH]
    if options.text and len(tokens) < PASSAGES * LENGTH:
        sys.exit(f"{options.text} has fewer than {PASSAGES * LENGTH} tokens")
    passages = np.array(tokens, np.int64).reshape(-1, LENGTH)

    print(f"Threads: {THREADS}\n\n| Encoding | MB | Perplexity | Tokens/s | llama.cpp: MB | Perplexity | Tokens/s |")
    print("|---|---|---|---|---|---|---|")
    speeds = {}
    for encoding in ENCODINGS:
        model = ["-m", gguf_file(options, folder, encoding), "-t", THREADS]
        ours = probe(options, "measure", {"x": passages}, folder, encoding)
        speeds[encoding] = max(ours["speeds"])
        theirs = json.loads(llama_cpp(options, "llama-bench", *model, "-p", 0, "-n", 32, "-r", 2, "-o", "json").stdout)[
            0
        ]
        our_score = their_score = "-"
        if options.text:
            our_score = f"{np.exp(ours['losses'].mean()):.2f}"
            with tempfile.NamedTemporaryFile("w") as file:
                print(text, file=file, flush=True)
                scoring = ["-f", file.name, "-c", LENGTH, "--chunks", PASSAGES]
                done = llama_cpp(options, "llama-perplexity", *model, *scoring)
            their_score = f"{float(re.search(r'PPL = ([0-9.]+)', done.stdout + done.stderr)[1]):.2f}"
        print(f"| {encoding} | {ours['bytes'] / 1e6:.0f} | {our_score} | {speeds[encoding]:.0f} ", end="")
        print(f"| {theirs['model_size'] / 1e6:.0f} | {their_score} | {max(theirs['samples_ts']):.0f} |", flush=True)
    ratio = speeds["Q4_0"] / speeds["F32"]
    print(f"\nQ4_0 decodes {ratio:.2f} times as fast as float32; the target is 2.5.")
    sys.exit(int(ratio < 2.5))


if __name__ == "__main__":
    main()
