reel_add_tests(core)
reel_use_internals(test_core)
