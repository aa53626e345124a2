# A program of its own, since it replaces operator new. So do the sanitizers' runtimes.
if(CMAKE_CXX_FLAGS MATCHES -fsanitize)
  return()
endif()

reel_add_tests(memory)
reel_use_internals(test_memory)
target_link_options(test_memory PRIVATE LINKER:--wrap=aligned_alloc,--wrap=posix_memalign,--wrap=free)
# glibc then overwrites what is freed, so that a later use shows. Large kernels always take their threads.
set_property(TEST memory APPEND PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive MALLOC_PERTURB_=165 OMP_DYNAMIC=false)
