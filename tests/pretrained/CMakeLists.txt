# The examples' targets come later, so PCRE2 is looked for here too.
pkg_check_modules(PCRE2 QUIET libpcre2-8)
if(NOT REEL_BUILD_EXAMPLES OR NOT PCRE2_FOUND)
  return()
endif()

add_executable(test_pretrained pretrained_test.cpp)
target_link_libraries(test_pretrained PRIVATE test_support example_llama_model example_finetune_model)
target_compile_definitions(test_pretrained PRIVATE EXAMPLES_FOLDER="$<TARGET_FILE_DIR:example_llama>"
                                                   ${REEL_FILE_FEATURES})
add_dependencies(test_pretrained example_llama example_finetune)
reel_set_warnings(test_pretrained)
add_test(NAME pretrained COMMAND test_pretrained --gtest_brief=1)

# reel's side of scripts/check-pretrained and scripts/bench-llama.
add_executable(pretrained_probe probe.cpp)
target_include_directories(pretrained_probe PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(pretrained_probe PRIVATE example_llama_model example_finetune_model)
reel_set_warnings(pretrained_probe)
