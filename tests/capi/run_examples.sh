#!/bin/sh
# Usage: run_examples.sh FOLDER [COMMAND...]
#
# Trains with FOLDER's c_train and serves the result with its c_infer, each under the command if there is one.
set -eu
folder=$1
shift
[ $# = 0 ] || command -v "$1" >/dev/null || exit 77
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

expect() {
  cat "$scratch/output"
  grep -Eq "$1" "$scratch/output" || { echo "Expected: $1" && exit 1; }
}

"$@" "$folder/c_train" "$scratch/rings.graph" >"$scratch/output"
expect '^14[0-4] of 144 points are right$'

# The centre lies in the first ring, and a corner in the last.
"$@" "$folder/c_infer" "$scratch/rings.graph" 0 0 >"$scratch/output"
expect '^probabilities: (1\.000|0\.9..) 0\.0.. 0\.0..$'
"$folder/c_infer" "$scratch/rings.graph" -1 1 >"$scratch/output"
expect '^probabilities: 0\.0.. 0\.0.. (1\.000|0\.9..)$'

if "$folder/c_infer" "$scratch/absent.graph" 2>"$scratch/output"; then exit 1; fi
expect 'absent\.graph.*REEL_ERROR_IO'
