reel_add_tests(nn)
target_compile_definitions(test_nn PRIVATE REEL_NN_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")
