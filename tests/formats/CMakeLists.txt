# reel's side of scripts/check-files, which builds them.
add_executable(api_files EXCLUDE_FROM_ALL ../api/files.cpp)
target_link_libraries(api_files PRIVATE reel::reel)
set_target_properties(api_files PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # it is never edited, so not linted either

add_executable(convert_file EXCLUDE_FROM_ALL convert_file.cpp)
target_link_libraries(convert_file PRIVATE reel::reel)
reel_set_warnings(convert_file)
