#!/usr/bin/env bash
# Usage: under_oclgrind.sh [--must-report TEXT] COMMAND...
#
# Runs a command on the OpenCL simulator Oclgrind, and fails if it reports anything, such as a race or an access out of
# bounds. With --must-report, that has to happen, and the report has to hold TEXT.
set -euo pipefail

if [[ -z $(type -P oclgrind) ]]; then
  if [[ ${REEL_TEST_REQUIRE_DEVICE:-} == 1 ]]; then echo "oclgrind is not installed" && exit 1; fi
  echo "the device under test is absent: oclgrind is not installed"
  exit
fi

if [[ $1 == --must-report ]]; then
  if output=$("$0" "${@:3}" 2>&1); then echo "$output"$'\n'"The fault went unnoticed." && exit 1; fi
  echo "$output"
  [[ $output == *"$2"* ]]
  exit
fi

log=$(mktemp)
trap 'rm -f "$log"' EXIT
# The optimiser emits intrinsics that Oclgrind lacks. Small groups are quicker to simulate, and split shorter rows.
status=0
REEL_KERNEL_CACHE=off REEL_OPENCL_BLAS=0 oclgrind --data-races --check-api --build-options -cl-opt-disable \
  --max-wgsize 64 --max-errors 20 --log "$log" "$@" || status=$?
# Oclgrind's own exit status says nothing of what it has found.
if [[ -s $log ]]; then cat "$log" && exit 1; fi
exit $status
