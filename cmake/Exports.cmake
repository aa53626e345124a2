# The number in each soname and symbol version. It does not follow the release: docs/c.md promises libreel.so.0 to C
# programs for as long as the C ABI only grows.
set(REEL_SOVERSION 0)

# reel_export(TARGET HEADERS header... [PRIVATE name...] [HIDDEN signature...])
#
# Gives a library its soname, and lets it export only what its public headers declare. PRIVATE adds qualified names of
# functions and classes that another of reel's libraries needs. HIDDEN takes out internal overloads of a public name.
function(reel_export target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;PRIVATE;HIDDEN")
  set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${REEL_SOVERSION}
                                             VISIBILITY_INLINES_HIDDEN ON POSITION_INDEPENDENT_CODE ON)
  if(NOT BUILD_SHARED_LIBS)
    # A shared library gets this from CMake. With the same flags, ccache serves both kinds.
    target_compile_definitions(${target} PRIVATE ${target}_EXPORTS)
    return()
  endif()

  set(script "${PROJECT_BINARY_DIR}/generated/${target}.map")
  set(writer "${PROJECT_SOURCE_DIR}/cmake/write_exports.cmake")
  add_custom_command(OUTPUT "${script}" DEPENDS "${writer}" ${arg_HEADERS} VERBATIM
                     COMMAND "${CMAKE_COMMAND}" "-DHEADERS=${arg_HEADERS}" "-DPRIVATE=${arg_PRIVATE}"
                             "-DHIDDEN=${arg_HIDDEN}" -DVERSION=${PROJECT_VERSION} "-DOUTPUT=${script}"
                             -DSOVERSION=${REEL_SOVERSION} -P "${writer}")
  target_sources(${target} PRIVATE "${script}")
  target_link_options(${target} PRIVATE "LINKER:--version-script=${script}")
  if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)  # Clang leaves a sanitizer's runtime to the program
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${script}")
  set_property(TARGET ${target} PROPERTY REEL_HEADERS ${arg_HEADERS})
  set_property(GLOBAL APPEND PROPERTY REEL_SHARED_LIBRARIES ${target})
endfunction()

# Sets `result` to the headers of a folder that users may include.
function(reel_public_headers result folder)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/${folder}/*.h")
  list(FILTER headers EXCLUDE REGEX "/internal/|^(cpu|gpu|cuda|opencl)/")
  list(TRANSFORM headers PREPEND "${PROJECT_SOURCE_DIR}/")
  set(${result} ${headers} PARENT_SCOPE)
endfunction()
