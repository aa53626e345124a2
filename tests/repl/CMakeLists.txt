find_package(Python3 3.11 COMPONENTS Interpreter)
# Code that the REPL compiles is not instrumented, and its handlers of crashes displace a sanitizer's.
if(NOT (TARGET reel_repl AND Python3_FOUND) OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

function(add_repl_test name program)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B -m unittest ${ARGN}
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set(variables REEL_OFFLINE=1 "REEL_PROGRAM=${program}" "XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache")
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${variables}")
endfunction()

foreach(part IN ITEMS inputs commands terminal long_run manual)
  add_repl_test(repl.${part} $<TARGET_FILE:reel_command> test_${part})
endforeach()
add_repl_test(install.repl "${PROJECT_BINARY_DIR}/tests/install/scratch/moved prefix/${CMAKE_INSTALL_BINDIR}/reel"
              test_installed)
set_tests_properties(install.repl PROPERTIES FIXTURES_REQUIRED installed)
