#!/bin/sh
# Usage: run_mnist.sh FOLDER. Runs the program FOLDER/mnist, which fails below 98% on the real data.
set -eu
if [ -z "${REEL_TEST_DATA:-}" ] || [ ! -d "$REEL_TEST_DATA/mnist" ]; then
  echo "Skipped: REEL_TEST_DATA does not name a folder with mnist/ in it."
  exit 77
fi
exec "$1/mnist" "$REEL_TEST_DATA/mnist" "$1" cpu
