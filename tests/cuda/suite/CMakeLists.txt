reel_add_tests(cuda)
reel_use_internals(test_cuda)
target_link_libraries(test_cuda PRIVATE reel_cuda_headers ${CMAKE_DL_LIBS})
target_compile_definitions(test_cuda PRIVATE "DOUBLE_DIR=\"$<TARGET_FILE_DIR:cuda_double>\"")
add_dependencies(test_cuda cuda_double)
set_property(TEST cuda APPEND PROPERTY ENVIRONMENT "GTEST_FILTER=-Nvrtc.*")

add_test(NAME cuda.nvrtc COMMAND test_cuda --gtest_brief=1 --gtest_filter=Nvrtc.*)
