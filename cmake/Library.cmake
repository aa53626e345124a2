set(REEL_FOLDERS core cpu gpu autograd optim graph io data nn debug ml plot runtime)

# A header sits beside its source and is included as <reel/FOLDER/name.h>, through one link for each folder.
set(REEL_INCLUDE_DIR "${PROJECT_BINARY_DIR}/include")
file(MAKE_DIRECTORY "${REEL_INCLUDE_DIR}/reel")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/runtime/reel.h" "${REEL_INCLUDE_DIR}/reel/reel.h" SYMBOLIC)

add_library(reel)
add_library(reel::reel ALIAS reel)
function(reel_add_folder folder)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${folder}" "${REEL_INCLUDE_DIR}/reel/${folder}" SYMBOLIC)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "/io/internal/onnx/[^/]*$")  # see Onnx.cmake
  target_sources(reel PRIVATE ${sources})
  reel_public_headers(headers ${folder})
  list(FILTER headers EXCLUDE REGEX "/io/onnx\\.h$")
  set_property(TARGET reel APPEND PROPERTY REEL_HEADERS ${headers})
endfunction()
foreach(folder IN LISTS REEL_FOLDERS)
  reel_add_folder(${folder})
endforeach()

target_compile_features(reel PUBLIC cxx_std_20)
target_include_directories(reel PUBLIC "$<BUILD_INTERFACE:${REEL_INCLUDE_DIR}>")
find_package(nlohmann_json REQUIRED)  # only headers, which users do not need
target_link_libraries(reel PRIVATE OpenMP::OpenMP_CXX PkgConfig::ReelHighway PkgConfig::ReelOpenBLAS spdlog::spdlog
                                   $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ZLIB::ZLIB ${CMAKE_DL_LIBS})
reel_set_warnings(reel)
reel_precompile(reel PRIVATE ${REEL_STANDARD_HEADERS})
# These change the compiler's target as they go.
file(GLOB simd_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/cpu/simd/*.cpp")
set_source_files_properties(${simd_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

# Contraction is off so that a value does not depend on which of a kernel's loops computed it; kernels ask for FMA by
# name. The other flags let calls inside the library skip the dynamic linker's tables.
target_compile_options(reel PRIVATE -ffp-contract=off -fno-math-errno -fno-semantic-interposition)
if(BUILD_SHARED_LIBS AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_link_options(reel PRIVATE LINKER:-Bsymbolic-functions LINKER:--as-needed)
  # Threads and their destructors outlive a dlclose, and static thread-local storage is never given back.
  target_link_options(reel PRIVATE LINKER:-z,nodelete)
endif()

# Called once every part has added its sources and libraries.
function(reel_finish_library)
  get_target_property(headers reel REEL_HEADERS)
  reel_export(reel HEADERS ${headers} PRIVATE ${REEL_NAMES_FOR_ONNX}
              HIDDEN "reel::detail::release(reel::detail::Leaf*)" "reel::detail::release(reel::detail::Node*)"
                     "reel::detail::release(reel::detail::Origin*)")
  if(NOT BUILD_SHARED_LIBS)
    add_library(reel::static ALIAS reel)
    return()
  endif()

  # An archive of the same objects.
  add_library(reel_static STATIC "$<FILTER:$<TARGET_OBJECTS:reel>,EXCLUDE,\\.gch$>")
  add_library(reel::static ALIAS reel_static)
  get_target_property(libraries reel LINK_LIBRARIES)
  target_link_libraries(reel_static PRIVATE ${libraries})
  target_compile_features(reel_static PUBLIC cxx_std_20)
  target_include_directories(reel_static PUBLIC "$<BUILD_INTERFACE:${REEL_INCLUDE_DIR}>")
  set_target_properties(reel_static PROPERTIES OUTPUT_NAME reel EXPORT_NAME static LINKER_LANGUAGE CXX)
  if(NOT PROJECT_IS_TOP_LEVEL)
    set_target_properties(reel_static PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()
