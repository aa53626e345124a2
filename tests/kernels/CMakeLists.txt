reel_add_tests(kernels)

if(NOT REEL_WITH_OPENCL)
  return()
endif()
