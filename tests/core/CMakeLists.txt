reel_add_tests(core)
