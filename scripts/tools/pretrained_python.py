"""Prints the path of a Python that has PyTorch and the references for pretrained models, installed under CACHE.

Usage: pretrained_python.py CACHE [--with-llama-cpp]
"""

import shutil
import subprocess
import sys
from pathlib import Path

from bench import install_libtorch


def install_llama_cpp(prefix: Path) -> None:
    if (prefix / "bin/llama-bench").exists():
        return
    conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    if conda is None:
        sys.exit("llama.cpp comes from conda-forge: put micromamba, mamba or conda on the PATH.")
    command = [conda, "create", "--yes", "--prefix", str(prefix), "--override-channels", "--channel", "conda-forge"]
    subprocess.run([*command, "llama.cpp=*=cpu*"], stdout=sys.stderr, check=True)


def main(cache: Path, with_llama_cpp: bool) -> None:
    venv = cache / "pretrained" / install_libtorch(cache / "libtorch")
    if not (venv / "complete").exists():
        print(f"Installing transformers, timm and gguf into {venv}", file=sys.stderr)
        create = [str(cache / "libtorch/bin/python"), "-m", "venv", "--clear", "--system-site-packages", str(venv)]
        install = [str(venv / "bin/pip"), "install", "--quiet", "--no-compile"]
        # timm's torchvision would bring a second PyTorch, and its models need none of it.
        for command in [create, [*install, "transformers", "gguf", "pillow"], [*install, "--no-deps", "timm"]]:
            subprocess.run(command, stdout=sys.stderr, check=True)
        (venv / "complete").touch()
    if with_llama_cpp:
        install_llama_cpp(cache / "llama.cpp")
    print(venv / "bin/python")


if __name__ == "__main__":
    if sys.argv[2:] not in ([], ["--with-llama-cpp"]) or len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), len(sys.argv) == 3)
