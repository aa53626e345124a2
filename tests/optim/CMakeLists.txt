reel_add_tests(optim)

if(REEL_WITH_OPENCL)
  reel_add_opencl_test(optim test_optim --gtest_brief=1 --gtest_filter=Every*/AdamW:Every*/RMSprop:GradScaler.*)
endif()
