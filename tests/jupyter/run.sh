#!/usr/bin/env bash
# Usage: run.sh REEL [UNITTEST_ARGUMENT...]
#
# Runs test_kernel.py with the version of jupyter_client that pyproject.toml gives.
# shellcheck source=../../scripts/common.sh
source "$(dirname -- "$0")/../../scripts/common.sh"

find_python_tools jupyter
exec "$tools/python" -B "$root/tests/jupyter/test_kernel.py" "$@"
