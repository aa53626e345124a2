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

# A run path into the build or the first prefix would hide that the install cannot be moved.
file(GLOB_RECURSE binaries "${prefix}/bin/*" "${prefix}/libexec/*" "${prefix}/${LIBDIR}/*.so")
foreach(binary IN LISTS binaries)
  execute_process(COMMAND readelf --dynamic "${binary}" OUTPUT_VARIABLE needs COMMAND_ERROR_IS_FATAL ANY)
  string(FIND "${needs}" "${REEL_BUILD}" position)
  if(position GREATER -1)
    message(FATAL_ERROR "${binary} refers to the build folder:\n${needs}")
  endif()
endforeach()

if(CCACHE)
  set(ENV{CMAKE_CXX_COMPILER_LAUNCHER} "${CCACHE}")
  cmake_path(SET root NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../..")
  set(ENV{CCACHE_BASEDIR} "${root}")
endif()
run("${CMAKE_COMMAND}" -S "${CMAKE_CURRENT_LIST_DIR}/consumer" -B "${SCRATCH}/find_package" -G "${GENERATOR}"
    "-DCMAKE_PREFIX_PATH=${prefix}" "-DCMAKE_CXX_COMPILER=${COMPILER}" "-DCMAKE_CXX_FLAGS=${FLAGS}")
run("${CMAKE_COMMAND}" --build "${SCRATCH}/find_package")

set(ENV{PKG_CONFIG_PATH} "${prefix}/${LIBDIR}/pkgconfig:$ENV{PKG_CONFIG_PATH}")
file(MAKE_DIRECTORY "${SCRATCH}/pkg_config/static")
function(build_with package program output)
  execute_process(COMMAND pkg-config --cflags --libs ${package} OUTPUT_VARIABLE flags COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(flags UNIX_COMMAND "${FLAGS} ${flags}")
  run("${COMPILER}" -std=c++20 "${api}/${program}.cpp" ${flags} ${ARGN} -o "${SCRATCH}/pkg_config/${output}")
endfunction()
set(run_path "-Wl,-rpath,${prefix}/${LIBDIR}")
foreach(program IN LISTS programs)
  build_with(reel ${program} ${program} "${run_path}")
endforeach()
build_with(reel-static xor static/xor)
if(EXISTS "${prefix}/${LIBDIR}/pkgconfig/reel-onnx.pc")
  build_with(reel-onnx onnx_run onnx_run "${run_path}")
endif()

foreach(route IN ITEMS find_package pkg_config)
  execute_process(COMMAND readelf --dynamic "${SCRATCH}/${route}/static/xor" OUTPUT_VARIABLE needs
                  COMMAND_ERROR_IS_FATAL ANY)
  if(needs MATCHES "libreel")
    message(FATAL_ERROR "Through ${route}, the static library gave a program that needs the shared one")
  endif()
endforeach()
