# What `reel info` says of this build. It comes after every part, and finds each by what that has defined.
set(info_parts "")

# The arguments after `why_not` are a condition.
function(reel_list_part name why_not)
  if(${ARGN})
    set(why_not "")
  endif()
  set(info_parts "${info_parts}{\"${name}\", \"${why_not}\"},\n" PARENT_SCOPE)
endfunction()

get_source_file_property(cudnn_definitions "${PROJECT_SOURCE_DIR}/cuda/cudnn.cpp" COMPILE_DEFINITIONS)
if(NOT TARGET reel_command)
  set(why_no_repl "it needs CLI11 and REEL_WITH_COMMAND")
endif()

reel_list_part(CUDA "it needs the CUDA toolkit's headers and REEL_WITH_CUDA" TARGET reel_cuda_headers)
reel_list_part(cuDNN "it needs CUDA, cuDNN 9's headers and REEL_WITH_CUDNN" cudnn_definitions MATCHES CUDNN)
reel_list_part(OpenCL "it needs OpenCL's headers and REEL_WITH_OPENCL" REEL_WITH_OPENCL)
reel_list_part(CLBlast "it needs OpenCL, CLBlast's header and REEL_WITH_CLBLAST" REEL_WITH_CLBLAST)
reel_list_part("npz files" "it needs libzip's header and REEL_WITH_ZIP" REEL_HAS_ZIP IN_LIST REEL_FILE_FEATURES)
reel_list_part("PNG and JPEG" "it needs stb_image and REEL_WITH_STB" REEL_HAS_STB IN_LIST REEL_FILE_FEATURES)
reel_list_part(downloads "it needs libcurl's headers and REEL_WITH_CURL" REEL_WITH_CURL AND REEL_CURL_INCLUDE_DIR)
reel_list_part(ONNX "it needs ONNX, protobuf and REEL_WITH_ONNX" TARGET reel_onnx)
reel_list_part(REPL "${why_no_repl}" NOT why_no_repl)
reel_list_part("Jupyter kernel" "it needs the REPL, xeus and REEL_WITH_JUPYTER" TARGET reel_jupyter)
reel_list_part("C ABI" "" TRUE)
reel_list_part(MPI "it needs Open MPI and REEL_WITH_DISTRIBUTED" TARGET reel_distributed)
reel_list_part(NCCL "it needs MPI, CUDA, NCCL's header and REEL_WITH_NCCL" TARGET reel_nccl_headers)

file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/generated/optional_parts.inc" CONTENT "${info_parts}" @ONLY)
set(build_text "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} for ${CMAKE_SYSTEM_PROCESSOR}")
set_source_files_properties(
  "${PROJECT_SOURCE_DIR}/runtime/info.cpp"
  PROPERTIES INCLUDE_DIRECTORIES "${PROJECT_BINARY_DIR}/generated"
             COMPILE_DEFINITIONS "REEL_VERSION_TEXT=\"${PROJECT_VERSION}\";REEL_BUILD_TEXT=\"${build_text}\"")
