# Leaves the programs of tests/api in SCRATCH/find_package and SCRATCH/pkg_config, each built that way.
cmake_minimum_required(VERSION 3.22)

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

set(programs tensors science xor own_loop graph mnist files)
set(api "${CMAKE_CURRENT_LIST_DIR}/../api")
set(prefix "${SCRATCH}/moved prefix")

file(REMOVE_RECURSE "${SCRATCH}")
unset(ENV{DESTDIR})
run("${CMAKE_COMMAND}" --install "${REEL_BUILD}" --config "${CONFIG}" --prefix "${SCRATCH}/prefix")
file(RENAME "${SCRATCH}/prefix" "${prefix}")

file(GLOB_RECURSE private_files RELATIVE "${prefix}" "${prefix}/*")
list(FILTER private_files INCLUDE REGEX "/internal/|/reel/cpu/|\\.cpp$")
if(private_files)
  message(FATAL_ERROR "Private files were installed: ${private_files}")
endif()

if(CCACHE)
  set(ENV{CMAKE_CXX_COMPILER_LAUNCHER} "${CCACHE}")
  cmake_path(SET root NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../..")
  set(ENV{CCACHE_BASEDIR} "${root}")
endif()
run("${CMAKE_COMMAND}" -S "${CMAKE_CURRENT_LIST_DIR}/consumer" -B "${SCRATCH}/find_package" -G "${GENERATOR}"
    "-DCMAKE_PREFIX_PATH=${prefix}" "-DCMAKE_CXX_COMPILER=${COMPILER}" "-DCMAKE_CXX_FLAGS=${FLAGS}")
run("${CMAKE_COMMAND}" --build "${SCRATCH}/find_package")

set(ENV{PKG_CONFIG_PATH} "${prefix}/${LIBDIR}/pkgconfig:$ENV{PKG_CONFIG_PATH}")
execute_process(COMMAND pkg-config --cflags --libs reel OUTPUT_VARIABLE reel_flags COMMAND_ERROR_IS_FATAL ANY)
separate_arguments(flags UNIX_COMMAND "${FLAGS} ${reel_flags}")
file(MAKE_DIRECTORY "${SCRATCH}/pkg_config")
foreach(program IN LISTS programs)
  run("${COMPILER}" -std=c++20 "${api}/${program}.cpp" ${flags} "-Wl,-rpath,${prefix}/${LIBDIR}"
      -o "${SCRATCH}/pkg_config/${program}")
endforeach()
if(EXISTS "${prefix}/${LIBDIR}/pkgconfig/reel-onnx.pc")
  execute_process(COMMAND pkg-config --cflags --libs reel-onnx OUTPUT_VARIABLE onnx_flags COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(flags UNIX_COMMAND "${FLAGS} ${onnx_flags}")
  run("${COMPILER}" -std=c++20 "${api}/onnx_run.cpp" ${flags} "-Wl,-rpath,${prefix}/${LIBDIR}"
      -o "${SCRATCH}/pkg_config/onnx_run")
endif()
