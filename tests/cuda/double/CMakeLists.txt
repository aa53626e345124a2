# One library under each of NVIDIA's names. What it does not define is found in the real ones, which it links.
add_library(cuda_double MODULE cublas.cpp cudnn.cpp driver.cpp graphs.cpp kernels.cpp machine.cpp)
target_compile_features(cuda_double PRIVATE cxx_std_20)
target_include_directories(cuda_double PRIVATE "${REEL_INCLUDE_DIR}")
target_compile_options(cuda_double PRIVATE "-iquote${PROJECT_SOURCE_DIR}")
target_compile_definitions(cuda_double PRIVATE "DOUBLE_SOURCE_DIR=\"${CMAKE_CURRENT_SOURCE_DIR}\""
                                               "DOUBLE_COMPILER=\"${CMAKE_CXX_COMPILER}\"")
# The fortified _longjmp refuses to change stacks.
target_compile_options(cuda_double PRIVATE -O1 -U_FORTIFY_SOURCE)
target_link_options(cuda_double PRIVATE LINKER:--no-as-needed)
target_link_libraries(cuda_double PRIVATE reel_cuda_headers ${CMAKE_DL_LIBS} "${REEL_NVRTC_LIBRARY}"
                                          "${REEL_CUBLASLT_LIBRARY}" "${REEL_CUDNN_LIBRARY}")
reel_set_warnings(cuda_double)

file(STRINGS "${REEL_CUDA_INCLUDE_DIR}/cuda.h" major REGEX "^#define CUDA_VERSION ")
string(REGEX REPLACE "^.* ([0-9]+)[0-9][0-9][0-9]$" "\\1" major "${major}")
foreach(name IN ITEMS libcuda.so.1 libnvrtc.so.${major} libcublasLt.so.${major} libcudnn.so.9)
  file(CREATE_LINK libcuda_double.so "${CMAKE_CURRENT_BINARY_DIR}/${name}" SYMBOLIC)
endforeach()
