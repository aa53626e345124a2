reel_add_tests(nn)
reel_use_internals(test_nn)
target_compile_definitions(test_nn PRIVATE REEL_NN_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")

if(REEL_WITH_OPENCL)
  reel_add_opencl_test(layers test_nn --gtest_brief=1 --gtest_filter=EveryLayer.AgreesOnDevice*)
endif()
