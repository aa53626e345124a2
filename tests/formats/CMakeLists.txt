# reel's side of scripts/check-files, which builds them.
add_executable(api_files EXCLUDE_FROM_ALL ../api/files.cpp)
target_link_libraries(api_files PRIVATE reel::reel)
set_target_properties(api_files PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # it is never edited, so not linted either

add_executable(convert_file EXCLUDE_FROM_ALL convert_file.cpp)
target_link_libraries(convert_file PRIVATE reel::reel)
reel_set_warnings(convert_file)

# Likewise for scripts/check-onnx.
if(TARGET reel::onnx)
  add_executable(onnx_run EXCLUDE_FROM_ALL ../api/onnx_run.cpp)
  target_link_libraries(onnx_run PRIVATE reel::onnx)
  set_target_properties(onnx_run PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

  add_executable(export_models EXCLUDE_FROM_ALL export_models.cpp)
  target_link_libraries(export_models PRIVATE reel::onnx)
  reel_set_warnings(export_models)
endif()
