# Installs reel, moves the install, and builds and runs users' programs against it: see prepare.cmake.
set(scratch "${CMAKE_CURRENT_BINARY_DIR}/scratch")
add_test(NAME install
         COMMAND "${CMAKE_COMMAND}" "-DSCRATCH=${scratch}" "-DREEL_BUILD=${PROJECT_BINARY_DIR}" "-DCONFIG=$<CONFIG>"
                 "-DLIBDIR=${CMAKE_INSTALL_LIBDIR}" "-DGENERATOR=${CMAKE_GENERATOR}" "-DCOMPILER=${CMAKE_CXX_COMPILER}"
                 "-DFLAGS=${CMAKE_CXX_FLAGS}" "-DCCACHE=${CCACHE}" -P "${CMAKE_CURRENT_SOURCE_DIR}/prepare.cmake")
set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)

function(add_installed_test name)
  add_test(NAME install.${name} COMMAND ${ARGN})
  set_tests_properties(install.${name} PROPERTIES FIXTURES_REQUIRED installed ENVIRONMENT REEL_OFFLINE=1
                                                  SKIP_RETURN_CODE 77)
endfunction()

file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/table.csv" "name;x;y\nann;1,5;2\nbob;;4\n")
foreach(route IN ITEMS find_package pkg_config)
  foreach(program IN ITEMS tensors science xor own_loop graph)
    add_installed_test(${route}.${program} "${scratch}/${route}/${program}")
  endforeach()
  add_installed_test(${route}.static "${scratch}/${route}/static/xor")
  add_installed_test(${route}.files "${scratch}/${route}/files" "${CMAKE_CURRENT_BINARY_DIR}/table.csv")
  set_tests_properties(install.${route}.files PROPERTIES PASS_REGULAR_EXPRESSION "^table \\[2, 2\\]: 1.5 2 nan 4\n$")
  add_installed_test(${route}.mnist sh "${CMAKE_CURRENT_SOURCE_DIR}/run_mnist.sh" "${scratch}/${route}")
  if(TARGET reel::onnx)
    add_installed_test(${route}.onnx_run "${scratch}/${route}/onnx_run" "${CMAKE_CURRENT_BINARY_DIR}/table.csv" in out)
    set_tests_properties(install.${route}.onnx_run PROPERTIES PASS_REGULAR_EXPRESSION "it is not an ONNX model")
  endif()
  if(TARGET reel::distributed)
    add_installed_test(${route}.one_rank "${scratch}/${route}/one_rank")
  endif()
endforeach()
if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  add_installed_test(from_c "${CMAKE_COMMAND}" "-DSCRATCH=${scratch}/from_c" "-DPREFIX=${scratch}/moved prefix"
                     "-DLIBDIR=${CMAKE_INSTALL_LIBDIR}" "-DGENERATOR=${CMAKE_GENERATOR}"
                     "-DCOMPILER=${CMAKE_CXX_COMPILER}" -P "${CMAKE_CURRENT_SOURCE_DIR}/from_c.cmake")
endif()
add_installed_test(mapped_libraries "${scratch}/find_package/mapped_libraries")
set(programs "${scratch}/moved prefix/${CMAKE_INSTALL_BINDIR}")
if(REEL_BUILD_EXAMPLES)
  add_installed_test(mnist_example "${programs}/reel-mnist" --help)
endif()
if(TARGET reel_command)
  add_installed_test(command "${programs}/reel" --version)
endif()

# Configures a project that has reel as a subdirectory. scripts/check-packages builds it too.
add_test(NAME subproject
         COMMAND "${CMAKE_COMMAND}" -S "${CMAKE_CURRENT_SOURCE_DIR}/parent" -B "${CMAKE_CURRENT_BINARY_DIR}/parent"
                 -G "${CMAKE_GENERATOR}" "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}"
                 "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH}" "-DREEL_FOLDER=${PROJECT_SOURCE_DIR}")

# Never built here: this gives clang-tidy and editors its compile command.
add_library(mapped_libraries OBJECT EXCLUDE_FROM_ALL consumer/mapped_libraries.cpp)
target_link_libraries(mapped_libraries PRIVATE reel::reel)
reel_set_warnings(mapped_libraries)
