# ONNX files have a library of their own, so that other programs do not map protobuf.
option(REEL_WITH_ONNX "Build reel::onnx, if ONNX and protobuf are found" ON)
if(REEL_WITH_ONNX)
  # ONNX's own package file wants parts that Debian leaves out, and only its message classes are needed.
  pkg_check_modules(ReelProtobuf QUIET protobuf)
  find_path(REEL_ONNX_INCLUDE_DIR onnx/onnx-ml.pb.h)
  find_library(REEL_ONNX_PROTO_LIBRARY onnx_proto)
  mark_as_advanced(REEL_ONNX_INCLUDE_DIR REEL_ONNX_PROTO_LIBRARY)
endif()
if(NOT (REEL_WITH_ONNX AND ReelProtobuf_FOUND AND REEL_ONNX_INCLUDE_DIR AND REEL_ONNX_PROTO_LIBRARY))
  message(STATUS "reel: building without ONNX and protobuf, and so without reel::onnx")
  return()
endif()

file(GLOB onnx_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/io/internal/onnx/*.cpp")
add_library(reel_onnx ${onnx_sources})
add_library(reel::onnx ALIAS reel_onnx)
target_link_libraries(reel_onnx PUBLIC reel PRIVATE "${REEL_ONNX_PROTO_LIBRARY}" ${ReelProtobuf_LINK_LIBRARIES})
target_include_directories(reel_onnx SYSTEM PRIVATE "${REEL_ONNX_INCLUDE_DIR}" ${ReelProtobuf_INCLUDE_DIRS})
set_source_files_properties(
  "${PROJECT_SOURCE_DIR}/io/internal/onnx/model_file.cpp"
  PROPERTIES COMPILE_DEFINITIONS "ONNX_ML=1;ONNX_NAMESPACE=onnx;REEL_VERSION_TEXT=\"${PROJECT_VERSION}\""
             COMPILE_OPTIONS "${ReelProtobuf_CFLAGS_OTHER}")
set_target_properties(reel_onnx PROPERTIES OUTPUT_NAME reel-onnx EXPORT_NAME onnx)
reel_export(reel_onnx HEADERS "${PROJECT_SOURCE_DIR}/io/onnx.h")
reel_set_warnings(reel_onnx)

# What it uses of libreel's internals. A name that is missing here fails its link.
set(REEL_NAMES_FOR_ONNX
    append append_integer checked_lengths existing_axis expect_rank expect_same_dtype expect_shape find_builtin
    is_negative keeps_if_laid_out operand_of padded result_type reversed take traced_input)
list(TRANSFORM REEL_NAMES_FOR_ONNX PREPEND reel::detail::)
list(APPEND REEL_NAMES_FOR_ONNX reel::graph::detail::Builder::definition reel::io::AtomicFile reel::io::InputFile
                                reel::io::excerpt reel::io::read_elements reel::io::stored_bytes reel::logging::info)
