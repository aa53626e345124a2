reel_add_tests(gpu)

if(REEL_WITH_OPENCL)
  reel_add_opencl_test(gpu test_gpu --gtest_brief=1 --gtest_filter=OnDevice.*)
endif()
if(REEL_WITH_CLBLAST)
  reel_add_opencl_test(clblast test_gpu --gtest_brief=1 --gtest_filter=VendorProducts.*)
  set_property(TEST opencl.clblast APPEND PROPERTY ENVIRONMENT REEL_OPENCL_BLAS=1)
endif()
