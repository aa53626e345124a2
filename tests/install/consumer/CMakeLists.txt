# A user's project, which knows reel only by its install.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

find_package(reel 0.1 REQUIRED)
if(TARGET reel::static AND reel_SHARED)
  message(FATAL_ERROR "The static library's dependencies were looked for, though nobody asked for it")
endif()
add_subdirectory(static)
link_libraries(reel::reel)

foreach(program IN ITEMS tensors science xor own_loop graph mnist files)
  add_executable(${program} ../../api/${program}.cpp)
endforeach()
add_executable(mapped_libraries mapped_libraries.cpp)
if(TARGET reel::onnx)
  add_executable(onnx_run ../../api/onnx_run.cpp)
  target_link_libraries(onnx_run PRIVATE reel::onnx)
endif()

# Each installed header must compile by itself.
get_target_property(include_folder reel::reel INTERFACE_INCLUDE_DIRECTORIES)
file(GLOB_RECURSE headers RELATIVE "${include_folder}" "${include_folder}/*.h")
add_library(headers OBJECT)
foreach(header IN LISTS headers)
  file(CONFIGURE OUTPUT "${header}.cpp" CONTENT "#include <${header}>\n")
  target_sources(headers PRIVATE "${PROJECT_BINARY_DIR}/${header}.cpp")
endforeach()
