# The optional parts of io/. Neither adds a library to link: libzip is loaded at first use, and stb is only headers.
function(reel_optional_header option header source definition missing)
  find_path(${option}_INCLUDE_DIR ${header} PATH_SUFFIXES ${ARGN})
  mark_as_advanced(${option}_INCLUDE_DIR)
  if(${option} AND ${option}_INCLUDE_DIR)
    set_source_files_properties("${PROJECT_SOURCE_DIR}/${source}" PROPERTIES COMPILE_DEFINITIONS ${definition}
                                COMPILE_OPTIONS "-idirafter;${${option}_INCLUDE_DIR}")
    set(REEL_FILE_FEATURES ${REEL_FILE_FEATURES} ${definition} PARENT_SCOPE)  # for the tests
  else()
    message(STATUS "reel: building without ${missing}")
  endif()
endfunction()

option(REEL_WITH_ZIP "Read and write npz files through libzip, if its header is found" ON)
option(REEL_WITH_STB "Read and write images through stb_image, if its headers are found" ON)
reel_optional_header(REEL_WITH_ZIP zip.h io/internal/zip.cpp REEL_HAS_ZIP "libzip, and so without npz files")
reel_optional_header(REEL_WITH_STB stb_image.h io/internal/image_codec.cpp REEL_HAS_STB
                     "stb_image, and so without PNG and JPEG files" stb)
