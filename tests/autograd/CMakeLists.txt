reel_add_tests(autograd)
