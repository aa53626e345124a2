find_package(Threads REQUIRED)

reel_add_tests(data)
reel_use_internals(test_data)
target_link_libraries(test_data PRIVATE Threads::Threads ZLIB::ZLIB)
target_compile_definitions(test_data PRIVATE ${REEL_FILE_FEATURES})
