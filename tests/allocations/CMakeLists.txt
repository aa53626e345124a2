# A program of its own, since it replaces malloc. So does a sanitizer.
if(CMAKE_CXX_FLAGS MATCHES -fsanitize)
  return()
endif()
reel_add_tests(allocations)
reel_use_internals(test_allocations)
set_property(TEST allocations APPEND PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive)
