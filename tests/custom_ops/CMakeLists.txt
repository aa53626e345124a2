add_executable(test_custom_ops custom_ops_test.cpp)
target_link_libraries(test_custom_ops PRIVATE test_support ${CMAKE_DL_LIBS})
reel_set_warnings(test_custom_ops)
add_test(NAME custom_ops COMMAND test_custom_ops --gtest_brief=1)

# With a static reel, a shared library would have a catalogue of its own.
if(BUILD_SHARED_LIBS)
  add_library(custom_ops_plugin MODULE plugin.cpp)
  target_link_libraries(custom_ops_plugin PRIVATE reel::reel)
  reel_set_warnings(custom_ops_plugin)
  target_compile_definitions(test_custom_ops PRIVATE "PLUGIN=\"$<TARGET_FILE:custom_ops_plugin>\"")
  add_dependencies(test_custom_ops custom_ops_plugin)
endif()

if(REEL_WITH_OPENCL)
  reel_add_opencl_test(custom_ops test_custom_ops --gtest_brief=1)
endif()
