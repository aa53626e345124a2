"""Prints the path of a Python that has PyTorch and scikit-learn, which it installs under CACHE if need be.

Usage: parity_python.py CACHE
"""

import subprocess
import sys
from pathlib import Path

from bench import install_libtorch


def main(cache: Path) -> None:
    version = install_libtorch(cache / "libtorch")
    # An environment on top of the benchmark's, which stays as it is.
    venv = cache / "parity" / version
    if not (venv / "complete").exists():
        print(f"Installing scikit-learn into {venv}", file=sys.stderr)
        create = [str(cache / "libtorch/bin/python"), "-m", "venv", "--clear", "--system-site-packages", str(venv)]
        for command in [create, [str(venv / "bin/pip"), "install", "--quiet", "scikit-learn"]]:
            subprocess.run(command, stdout=sys.stderr, check=True)
        (venv / "complete").touch()
    print(venv / "bin/python")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
