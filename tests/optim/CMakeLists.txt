reel_add_tests(optim)
