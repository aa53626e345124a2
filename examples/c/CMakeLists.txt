enable_language(C)

foreach(name IN ITEMS c_train c_infer)
  add_executable(example_${name} ${name}.c)
  target_link_libraries(example_${name} PRIVATE reel::reel)
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name} C_STANDARD 99 C_EXTENSIONS OFF
                                                   RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/..")
  reel_set_warnings(example_${name})
endforeach()
