reel_add_tests(io)
target_link_libraries(test_io PRIVATE ZLIB::ZLIB)
target_compile_definitions(test_io PRIVATE ${REEL_FILE_FEATURES})
