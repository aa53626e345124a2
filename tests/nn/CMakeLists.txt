reel_add_tests(nn)
