find_package(GTest REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support OBJECT ${support_sources})
target_include_directories(test_support PUBLIC "${PROJECT_SOURCE_DIR}")
set(library "$<IF:$<BOOL:$<TARGET_PROPERTY:REEL_USES_INTERNALS>>,reel::static,reel::reel>")
target_link_libraries(test_support PUBLIC "${library}" GTest::gtest)
# Tests spend their time in the library, so optimising them would only slow the build.
target_compile_options(test_support PUBLIC -O0)
reel_set_warnings(test_support)
reel_precompile(test_support PRIVATE ${REEL_STANDARD_HEADERS} <gtest/gtest.h>)

# The shared library exports only public names. This makes test_support link the archive into the given programs instead.
function(reel_use_internals)
  set_target_properties(${ARGN} PROPERTIES REEL_USES_INTERNALS ON)
endfunction()

# Builds the sources of the calling folder into the program test_NAME, and runs it as the test NAME.
function(reel_add_tests name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE test_support)
  reel_set_warnings(test_${name})
  reel_precompile(test_${name} REUSE_FROM test_support)
  add_test(NAME ${name} COMMAND test_${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT REEL_OFFLINE=1)
endfunction()

# Runs a command as the test opencl.NAME. Without specialisation, PoCL compiles a kernel once for all group sizes.
function(reel_add_opencl_test name)
  add_test(NAME opencl.${name} COMMAND ${ARGN})
  set(variables REEL_OFFLINE=1 REEL_TEST_DEVICE=opencl POCL_WORK_GROUP_SPECIALIZATION=0
                "REEL_KERNEL_CACHE=${PROJECT_BINARY_DIR}/kernels")
  set_tests_properties(opencl.${name} PROPERTIES ENVIRONMENT "${variables}"
                                                 SKIP_REGULAR_EXPRESSION "the device under test is absent")
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()
