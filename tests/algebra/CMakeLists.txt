reel_add_tests(algebra)
reel_use_internals(test_algebra)

# Each SIMD target multiplies integers in ways of its own.
foreach(target IN ITEMS avx2 sse4 scalar)
  add_test(NAME algebra_${target} COMMAND test_algebra --gtest_brief=1 --gtest_filter=IntegerProducts.*)
  set_tests_properties(algebra_${target} PROPERTIES ENVIRONMENT REEL_SIMD=${target})
endforeach()

if(REEL_WITH_OPENCL)
  reel_add_opencl_test(algebra test_algebra --gtest_brief=1 --gtest_filter=*OnTheDevice*)
endif()
