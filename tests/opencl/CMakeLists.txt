if(NOT REEL_WITH_OPENCL)
  return()
endif()

add_executable(opencl_tensors ../api/tensors.cpp)
add_executable(opencl_probe probe.cpp)
foreach(program IN ITEMS opencl_tensors opencl_probe)
  target_link_libraries(${program} PRIVATE reel::reel)
endforeach()
reel_set_warnings(opencl_probe)

find_package(Python3 COMPONENTS Interpreter)
if(Python3_FOUND)
  reel_add_opencl_test(processes Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/test_processes.py"
                       $<TARGET_FILE:opencl_probe> $<TARGET_FILE:opencl_tensors>)
endif()
