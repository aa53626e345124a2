# Builds and runs the C examples against the install at PREFIX: shared and static, through find_package and pkg-config.
cmake_minimum_required(VERSION 3.22)

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

set(run_examples sh "${CMAKE_CURRENT_LIST_DIR}/../capi/run_examples.sh")
set(ENV{PKG_CONFIG_PATH} "${PREFIX}/${LIBDIR}/pkgconfig:$ENV{PKG_CONFIG_PATH}")
set(ENV{CXX} "${COMPILER}")  # for the archive's runtime
set(libraries reel static)
set(packages reel reel-static)
file(REMOVE_RECURSE "${SCRATCH}")

foreach(library package IN ZIP_LISTS libraries packages)
  set(build "${SCRATCH}/find_package/${library}")
  run("${CMAKE_COMMAND}" -S "${CMAKE_CURRENT_LIST_DIR}/c_consumer" -B "${build}" -G "${GENERATOR}"
      "-DCMAKE_PREFIX_PATH=${PREFIX}" -DLIBRARY=${library})
  run("${CMAKE_COMMAND}" --build "${build}")
  run(${run_examples} "${build}")
  load_cache("${build}" READ_WITH_PREFIX found_ CMAKE_C_COMPILER)

  set(build "${SCRATCH}/pkg_config/${library}")
  file(MAKE_DIRECTORY "${build}")
  execute_process(COMMAND pkg-config --cflags --libs ${package} OUTPUT_VARIABLE flags COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(flags UNIX_COMMAND "${flags}")
  foreach(name IN ITEMS c_train c_infer)
    run("${found_CMAKE_C_COMPILER}" -std=c99 -pedantic-errors "${CMAKE_CURRENT_LIST_DIR}/../../examples/c/${name}.c"
        ${flags} "-Wl,-rpath,${PREFIX}/${LIBDIR}" -o "${build}/${name}")
  endforeach()
  run(${run_examples} "${build}")
endforeach()
