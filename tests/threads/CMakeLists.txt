reel_add_tests(threads)
set_property(TEST threads APPEND PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive OMP_DYNAMIC=false)
