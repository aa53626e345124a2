# What the scripts share. It is sourced, and leaves the working directory alone.
# shellcheck shell=bash disable=SC2034
set -euo pipefail

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)
cache=${XDG_CACHE_HOME:-${HOME:-$root/build}/.cache}/reel

say() { printf '%s\n' "$*" >&2; }

# Prints the comment at the head of the running script.
usage() { sed -n '1d; /^#/!q; s/^# \{0,1\}//p' "$0"; }

bad_usage() {
  say "$1"
  usage >&2
  exit 2
}

# Chooses the CMake preset, REEL_PRESET or else the given one, and with it the build folder.
use_preset() {
  preset=${REEL_PRESET:-$1}
  build=$root/build/$preset
}

configure() {
  if [[ ! -f $build/build.ninja || $root/CMakePresets.json -nt $build/build.ninja ]]; then
    cmake -S "$root" --preset "$preset" >&2
  fi
}

# Brings the given targets up to date, or all of them. Standard output stays free for the program that runs next.
build_targets() {
  configure
  cmake --build "$build" --target "${@:-all}" >&2
}
