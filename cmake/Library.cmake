set(REEL_FOLDERS core cpu gpu autograd optim graph io data nn ml runtime)
set(REEL_BACK_ENDS cpu gpu)  # all of their headers are private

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
endfunction()
foreach(folder IN LISTS REEL_FOLDERS)
  reel_add_folder(${folder})
endforeach()

target_compile_features(reel PUBLIC cxx_std_20)
target_include_directories(reel PUBLIC "$<BUILD_INTERFACE:${REEL_INCLUDE_DIR}>")
target_link_libraries(reel PRIVATE OpenMP::OpenMP_CXX PkgConfig::Highway PkgConfig::OpenBLAS spdlog::spdlog
                                   nlohmann_json::nlohmann_json ZLIB::ZLIB ${CMAKE_DL_LIBS})
set_target_properties(reel PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                      VISIBILITY_INLINES_HIDDEN ON)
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
endif()
