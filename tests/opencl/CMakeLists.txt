if(NOT REEL_WITH_OPENCL)
  return()
endif()

add_executable(opencl_tensors ../api/tensors.cpp ../support/sanitizer_options.cpp)
add_executable(opencl_probe probe.cpp ../support/sanitizer_options.cpp)
target_link_libraries(opencl_tensors PRIVATE reel::reel)
target_link_libraries(opencl_probe PRIVATE reel::static)  # for internal names
reel_set_warnings(opencl_probe)

find_package(Python3 COMPONENTS Interpreter)
if(Python3_FOUND)
  reel_add_opencl_test(processes Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/test_processes.py"
                       $<TARGET_FILE:opencl_probe> $<TARGET_FILE:opencl_tensors>)
endif()
