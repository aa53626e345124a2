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

# Sets the environment for ctest.
prepare_tests() {
  # Each test runs in a folder of its own.
  if [[ -n ${REEL_TEST_DATA:-} && $REEL_TEST_DATA != /* ]]; then export REEL_TEST_DATA=$PWD/$REEL_TEST_DATA; fi
  # Tests share the cores, which OpenMP's threads must not spin on.
  export OMP_WAIT_POLICY=${OMP_WAIT_POLICY:-passive} CTEST_PARALLEL_LEVEL=${CTEST_PARALLEL_LEVEL:-$(nproc)}
}

# Builds the reel program. A build folder that has no REPL is configured again, since its packages may be there now.
build_command() {
  if [[ -f $build/build.ninja && ! -e $build/bin/reel-repl ]]; then cmake -S "$root" --preset "$preset" >&2; fi
  build_targets reel_command
}

# Sets `tools` to the programs of a virtual environment that has the given group of versions from pyproject.toml.
find_python_tools() {
  local pins venv print_pins='import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["dependency-groups"][sys.argv[1]])'
  read -ra pins < <(python3 -c "$print_pins" "$1" <"$root/pyproject.toml")
  venv=$cache/$1-tools/$({ python3 -VV && echo "${pins[@]}"; } | sha256sum | cut -c1-16)
  if [[ ! -f $venv/complete ]]; then
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet "${pins[@]}"
    touch "$venv/complete"
  fi
  tools=$venv/bin
}

# Usage: unpack_packages FOLDER ARCHITECTURE PACKAGE...
# Unpacks Debian packages and all that they depend on. apt works on a state of its own, so the system is not changed.
unpack_packages() {
  local folder=$1 architecture=$2 state=$1.apt file
  shift 2
  [[ ! -f $folder/complete ]] || return 0
  rm -rf "$folder" "$state"
  mkdir -p "$folder" "$state/lists/partial" "$state/archives/partial"
  local apt=(apt-get -qq -o "Dir::State=$state" -o Dir::State::status=/dev/null -o "Dir::Cache=$state"
    -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update || say "Some package lists could not be fetched; trying with the rest."
  "${apt[@]}" install --yes --download-only --no-install-recommends "$@"
  for file in "$state"/archives/*.deb; do dpkg-deb --extract "$file" "$folder"; done
  find "$folder" -type l -lname '/*' -print0 | while IFS= read -rd '' file; do
    ln -sfnr "$folder$(readlink "$file")" "$file"
  done
  rm -rf "$state"
  touch "$folder/complete"
}

# Sets `llvm` to a folder with LLVM 19's OpenMP, and `clang_openmp` to the CMake options that make Clang 19 use it.
# Debian lets only one version be installed, and that may be another.
find_clang_openmp() {
  unpack_packages "$cache/portability/clang" "$(dpkg --print-architecture)" libomp-19-dev
  llvm=$cache/portability/clang/usr/lib/llvm-19
  clang_openmp=("-DOpenMP_CXX_FLAGS=-fopenmp=libomp -idirafter$llvm/lib/clang/19/include" -DOpenMP_CXX_LIB_NAMES=omp
    "-DOpenMP_omp_LIBRARY=$llvm/lib/libomp.so")
}
