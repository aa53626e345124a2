find_package(Python3 3.11 COMPONENTS Interpreter)
if(Python3_FOUND)
  add_test(NAME api COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/check_api.py")
  add_test(NAME api.checker COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/test_check_api.py")
endif()

get_property(libraries GLOBAL PROPERTY REEL_SHARED_LIBRARIES)
find_program(REEL_CLANG NAMES clang++-19 clang++)
mark_as_advanced(REEL_CLANG)
if(NOT (libraries AND Python3_FOUND AND REEL_CLANG))
  message(STATUS "reel: exports will not be tested, which needs shared libraries, Python 3.11 and Clang")
  return()
endif()

# One line for each library: its file, its objects and its public headers.
set(manifest "")
foreach(library IN LISTS libraries)
  string(APPEND manifest "$<TARGET_FILE:${library}>\t$<TARGET_OBJECTS:${library}>\t")
  string(APPEND manifest "$<TARGET_PROPERTY:${library},REEL_HEADERS>\n")
endforeach()
file(GENERATE OUTPUT "libraries-$<CONFIG>.txt" CONTENT "${manifest}")
add_test(NAME exports COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/check_exports.py"
                              "libraries-$<CONFIG>.txt" "${REEL_CLANG}" "-I${REEL_INCLUDE_DIR}")
