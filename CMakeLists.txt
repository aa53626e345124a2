cmake_minimum_required(VERSION 3.22)
project(reel VERSION 0.1.0 LANGUAGES CXX)

option(BUILD_SHARED_LIBS "Build a shared library" ON)
option(REEL_WERROR "Treat warnings as errors" OFF)
option(BUILD_TESTING "Build the tests" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Library.cmake)
include(cmake/Data.cmake)

if(BUILD_TESTING AND EXISTS "${PROJECT_SOURCE_DIR}/tests/CMakeLists.txt")
  enable_testing()
  add_subdirectory(tests)
endif()
