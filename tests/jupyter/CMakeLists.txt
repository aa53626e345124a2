# The engine's handlers of crashes displace a sanitizer's.
if(NOT TARGET reel_jupyter OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

set(run "${CMAKE_CURRENT_SOURCE_DIR}/run.sh")
add_test(NAME jupyter COMMAND "${run}" $<TARGET_FILE:reel_command>)
add_test(NAME install.jupyter
         COMMAND "${run}" "${PROJECT_BINARY_DIR}/tests/install/scratch/moved prefix/${CMAKE_INSTALL_BINDIR}/reel"
                 -k pictures)
set_tests_properties(install.jupyter PROPERTIES FIXTURES_REQUIRED installed)
# Whichever comes first makes the virtual environment.
set_tests_properties(jupyter install.jupyter PROPERTIES ENVIRONMENT REEL_OFFLINE=1 RESOURCE_LOCK jupyter_tools)
