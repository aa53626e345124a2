find_package(Python3 3.11 COMPONENTS Interpreter)
# `reel run` compiles without a sanitizer's flags.
if(NOT (TARGET reel_command AND Python3_FOUND) OR CMAKE_CROSSCOMPILING OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

add_test(NAME docs.tutorial COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/test_tutorial.py")
set(variables REEL_OFFLINE=1 OMP_WAIT_POLICY=passive "REEL_PROGRAM=$<TARGET_FILE:reel_command>")
set_tests_properties(docs.tutorial PROPERTIES ENVIRONMENT "${variables}" SKIP_REGULAR_EXPRESSION "skipped=1")
