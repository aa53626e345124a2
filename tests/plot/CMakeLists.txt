reel_add_tests(plot)

if(REEL_WITH_OPENCL)
  reel_add_opencl_test(plot test_plot --gtest_brief=1 --gtest_filter=*OnTheDevice*)
endif()
