find_package(rapidcheck REQUIRED)

reel_add_tests(graph)
reel_use_internals(test_graph)
target_link_libraries(test_graph PRIVATE rapidcheck)
target_compile_definitions(test_graph PRIVATE "FIXTURES=\"${CMAKE_CURRENT_SOURCE_DIR}/fixtures\"")
set_property(TEST graph APPEND PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive)

if(REEL_WITH_OPENCL)
  reel_add_opencl_test(graph test_graph --gtest_brief=1 --gtest_filter=-*OnCpu*)
endif()
