# These need a device, so there is no test without one.
add_executable(test_kernels against_cpu_test.cpp faulty.cpp)
target_link_libraries(test_kernels PRIVATE test_support)
reel_use_internals(test_kernels)
reel_set_warnings(test_kernels)

if(NOT REEL_WITH_OPENCL)
  return()
endif()

reel_add_opencl_test(kernels test_kernels --gtest_brief=1)
reel_add_opencl_test(ops test_ops --gtest_brief=1 --gtest_filter=Op*)

set(oclgrind "${CMAKE_CURRENT_SOURCE_DIR}/under_oclgrind.sh")
reel_add_opencl_test(oclgrind.ops ${oclgrind} $<TARGET_FILE:test_ops> --gtest_brief=1 --gtest_filter=*SmallSamples*)
reel_add_opencl_test(oclgrind.kernels ${oclgrind} $<TARGET_FILE:test_kernels> --gtest_brief=1 --gtest_filter=Kernels.*)

# Those two would pass just as well if the simulator saw nothing.
set(faulty $<TARGET_FILE:test_kernels> --gtest_also_run_disabled_tests --gtest_filter=DISABLED_Faulty)
reel_add_opencl_test(oclgrind.sees_a_race ${oclgrind} --must-report "data race" ${faulty}.Race)
reel_add_opencl_test(oclgrind.sees_an_overrun ${oclgrind} --must-report "Invalid read of size 4" ${faulty}.Overrun)
