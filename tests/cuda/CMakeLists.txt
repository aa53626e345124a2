# None of this needs a GPU, or uses one: scripts/check-gpu does that.
if(NOT TARGET reel_cuda_headers)
  return()
endif()

foreach(library IN ITEMS nvrtc cublasLt cudnn)
  string(TOUPPER "REEL_${library}" name)
  find_library(${name}_LIBRARY ${library} HINTS "${${name}_INCLUDE_DIR}/../lib64" "${${name}_INCLUDE_DIR}/../lib")
  mark_as_advanced(${name}_LIBRARY)
endforeach()
# cuDNN plans without a GPU since 9.8.
if(REEL_WITH_CUDNN AND EXISTS "${REEL_CUDNN_INCLUDE_DIR}/cudnn_graph.h")
  file(STRINGS "${REEL_CUDNN_INCLUDE_DIR}/cudnn_graph.h" plans_without_gpu REGEX CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
endif()
if(NOT (REEL_NVRTC_LIBRARY AND REEL_CUBLASLT_LIBRARY AND REEL_CUDNN_LIBRARY AND plans_without_gpu))
  message(STATUS "reel: building without the CUDA tests, which need NVRTC, cuBLAS and cuDNN 9.8 or later")
  return()
endif()

add_subdirectory(double)
add_subdirectory(suite)

set(double "${CMAKE_CURRENT_BINARY_DIR}/double")
set(variables REEL_OFFLINE=1 REEL_TEST_DEVICE=cuda REEL_TEST_REQUIRE_DEVICE=1 "REEL_CUDA_PATH=${double}"
              "REEL_KERNEL_CACHE=${double}/cache")
add_test(NAME cuda.ops COMMAND test_ops --gtest_brief=1
                               --gtest_filter=*SmallSamples/matmul*:*SmallSamples/linear*:*SmallSamples/conv*)
add_test(NAME cuda.custom_ops COMMAND test_custom_ops --gtest_brief=1 --gtest_filter=-*Gradcheck)
add_test(NAME cuda.launches COMMAND test_gpu --gtest_brief=1 --gtest_filter=*Kept*:*Fused*)
set_tests_properties(cuda.ops cuda.custom_ops cuda.launches PROPERTIES ENVIRONMENT "${variables}")
