reel_add_tests(io)
target_link_libraries(test_io PRIVATE ZLIB::ZLIB)
