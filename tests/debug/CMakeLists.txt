reel_add_tests(debug)
reel_use_internals(test_debug)

if(REEL_WITH_OPENCL)
  reel_add_opencl_test(debug test_debug --gtest_brief=1 --gtest_filter=*OnDevice*)
endif()

find_package(Python3 COMPONENTS Interpreter)
if(Python3_FOUND)
  add_test(NAME debug.trace COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/test_trace.py"
                                    $<TARGET_FILE:test_debug>)
endif()
