# A user's project that has no C++.
cmake_minimum_required(VERSION 3.22)
project(c_consumer LANGUAGES C)

if(LIBRARY STREQUAL static)
  find_package(reel 0.1 REQUIRED COMPONENTS static)
else()
  find_package(reel 0.1 REQUIRED)
endif()
foreach(name IN ITEMS c_train c_infer)
  add_executable(${name} ../../../examples/c/${name}.c)
  target_link_libraries(${name} PRIVATE reel::${LIBRARY})
endforeach()
