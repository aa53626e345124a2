# A model is a library, which the tests share with its program.
function(reel_add_pretrained_example name main)
  add_library(example_${name}_model STATIC ${ARGN})
  target_link_libraries(example_${name}_model PUBLIC reel::reel)
  reel_set_warnings(example_${name}_model)
  add_executable(example_${name} ${main})
  target_link_libraries(example_${name} PRIVATE example_arguments example_${name}_model)
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name}
                                                   RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/..")
  reel_set_warnings(example_${name})
endfunction()

reel_add_pretrained_example(finetune finetune.cpp resnet.cpp)

pkg_check_modules(PCRE2 QUIET IMPORTED_TARGET libpcre2-8)
if(PCRE2_FOUND)
  reel_add_pretrained_example(llama llama_main.cpp llama.cpp llama_folder.cpp tokenizer.cpp)
  target_link_libraries(example_llama_model PRIVATE PkgConfig::PCRE2 nlohmann_json::nlohmann_json)
else()
  message(STATUS "reel: building without the llama example, as PCRE2 was not found")
endif()
