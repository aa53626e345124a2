reel_add_tests(kernels)
