find_package(Python3 COMPONENTS Interpreter)
if(NOT (TARGET reel_command AND Python3_FOUND AND BUILD_SHARED_LIBS))
  return()
endif()

function(add_commands_test name program)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/test_commands.py" "${program}" ${ARGN})
  # A sanitizer's flags must reach the programs that load the library.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "REEL_OFFLINE=1;CXXFLAGS=${CMAKE_CXX_FLAGS} -O0")
endfunction()

add_commands_test(commands $<TARGET_FILE:reel_command>)
add_commands_test(install.commands "${PROJECT_BINARY_DIR}/tests/install/scratch/moved prefix/${CMAKE_INSTALL_BINDIR}/reel"
                  WithTheLibrary Info)
set_tests_properties(install.commands PROPERTIES FIXTURES_REQUIRED installed)
