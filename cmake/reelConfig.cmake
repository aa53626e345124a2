# Only a static install has this file: a shared library brings its own dependencies.
include("${CMAKE_CURRENT_LIST_DIR}/Dependencies.cmake" OPTIONAL)
include("${CMAKE_CURRENT_LIST_DIR}/reelTargets.cmake")
