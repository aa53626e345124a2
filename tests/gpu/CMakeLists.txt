reel_add_tests(gpu)
reel_use_internals(test_gpu)

if(REEL_WITH_OPENCL)
  reel_add_opencl_test(gpu test_gpu --gtest_brief=1 --gtest_filter=OnDevice.*)
  reel_add_opencl_test(step_counts test_gpu --gtest_brief=1 --gtest_filter=StepCounts.*)
  reel_add_opencl_test(oclgrind.gpu "${PROJECT_SOURCE_DIR}/tests/kernels/under_oclgrind.sh" $<TARGET_FILE:test_gpu>
                       --gtest_brief=1 --gtest_filter=OnDevice.*BadLabel*:*MoreAxes*:*Seed*:*GreatestLength*)
endif()
if(REEL_WITH_CLBLAST)
  reel_add_opencl_test(clblast test_gpu --gtest_brief=1 --gtest_filter=VendorProducts.*:*WithinOneBlock)
  set_property(TEST opencl.clblast APPEND PROPERTY ENVIRONMENT REEL_OPENCL_BLAS=1)
endif()
