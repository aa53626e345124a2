if(TARGET reel_jupyter)
  add_test(NAME jupyter COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/run.sh" $<TARGET_FILE:reel_command>)
  set_tests_properties(jupyter PROPERTIES ENVIRONMENT REEL_OFFLINE=1)
endif()
