set(CMAKE_CXX_EXTENSIONS OFF)

# Neither of these reaches a parent project. The kernels are vectorised by hand, so -O3 would only slow the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND NOT CMAKE_CXX_FLAGS MATCHES "(^| )-O")
  string(APPEND CMAKE_CXX_FLAGS " ${CMAKE_CXX_FLAGS_RELEASE}")
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  # Conda's compilers bring a C library of their own, which clashes with the system's headers.
  set(conda_prefix "$ENV{CONDA_PREFIX}")
  cmake_path(IS_PREFIX conda_prefix "${CMAKE_CXX_COMPILER}" compiler_is_from_conda)
  if(conda_prefix AND compiler_is_from_conda)
    list(APPEND CMAKE_PREFIX_PATH "${conda_prefix}")
  endif()
  find_program(CCACHE ccache)
  if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER "${CMAKE_COMMAND}" -E env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}"
                                    CCACHE_SLOPPINESS=pch_defines,time_macros "${CCACHE}")
  endif()
endif()

function(reel_set_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${REEL_WERROR}>:-Werror>)
  # It fires on each call that takes a temporary and returns a reference to something else, such as find_op("mul").
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    target_compile_options(${target} PRIVATE -Wno-dangling-reference)
  endif()
endfunction()

# Half of a file's time goes to the standard headers. clang-tidy reads each file without them, and so finds a missing
# include. The arguments are those of target_precompile_headers.
function(reel_precompile target)
  if(REEL_PRECOMPILE AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    target_precompile_headers(${target} ${ARGN})
    target_compile_options(${target} PRIVATE -fpch-preprocess)  # for ccache
  elseif(REEL_PRECOMPILE AND REEL_SANITIZE)
    target_precompile_headers(${target} ${ARGN})
  endif()
endfunction()

set(REEL_STANDARD_HEADERS <algorithm> <array> <atomic> <bit> <cmath> <cstring> <filesystem> <functional> <map> <memory>
                          <mutex> <numeric> <optional> <span> <string> <unordered_map> <vector>)
