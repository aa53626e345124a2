# Only libcurl's headers are needed: the library is loaded at the first download, and never linked.
option(REEL_WITH_CURL "Download data sets through libcurl, if its headers are found" ON)
find_path(REEL_CURL_INCLUDE_DIR curl/curl.h)
mark_as_advanced(REEL_CURL_INCLUDE_DIR)

if(REEL_WITH_CURL AND REEL_CURL_INCLUDE_DIR)
  set_source_files_properties("${PROJECT_SOURCE_DIR}/data/internal/download.cpp" PROPERTIES
                              COMPILE_DEFINITIONS REEL_HAS_CURL)
  target_include_directories(reel SYSTEM PRIVATE "${REEL_CURL_INCLUDE_DIR}")
else()
  message(STATUS "reel: building without libcurl, so data sets cannot be downloaded")
endif()
