reel_add_tests(capi)
target_compile_definitions(test_capi PRIVATE "C_HEADER=\"${PROJECT_SOURCE_DIR}/capi/reel_c.h\""
                                             "RELEASE=\"${PROJECT_VERSION}\"")

find_package(Python3 3.11 COMPONENTS Interpreter)
if(Python3_FOUND AND BUILD_SHARED_LIBS AND NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  add_test(NAME capi.signatures COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/test_signatures.py")
  set_tests_properties(capi.signatures PROPERTIES ENVIRONMENT "REEL_LIBRARY=$<TARGET_FILE:reel>")
endif()

if(REEL_BUILD_EXAMPLES AND NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  set(run_examples sh "${CMAKE_CURRENT_SOURCE_DIR}/run_examples.sh" "$<TARGET_FILE_DIR:example_c_train>")
  add_test(NAME capi.examples COMMAND ${run_examples})
  add_test(NAME capi.valgrind COMMAND ${run_examples} valgrind --quiet --error-exitcode=99 --leak-check=full)
  set_tests_properties(capi.valgrind PROPERTIES SKIP_RETURN_CODE 77)
endif()
