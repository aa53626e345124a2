find_package(rapidcheck REQUIRED)

reel_add_tests(properties)
target_link_libraries(test_properties PRIVATE rapidcheck)
