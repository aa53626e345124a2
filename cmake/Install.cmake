include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/reel")
set(staging_folder "${PROJECT_BINARY_DIR}/package")

# The run path keeps the build of OpenBLAS that was linked, whichever the system's alternatives select later.
set_target_properties(reel PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS reel EXPORT reelTargets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")

get_target_property(headers reel REEL_HEADERS)
foreach(header IN LISTS headers)
  file(RELATIVE_PATH name "${PROJECT_SOURCE_DIR}" "${header}")
  # These are included as <reel/NAME>.
  string(REGEX REPLACE "^[a-z]+/(reel|reel_c)\\.h$" "\\1.h" name "${name}")
  cmake_path(GET name PARENT_PATH folder)
  install(FILES "${header}" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/reel/${folder}")
endforeach()
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DOCDIR}")

# find_package(reel)
install(EXPORT reelTargets NAMESPACE reel:: DESTINATION "${package_folder}")
write_basic_package_version_file("${staging_folder}/reelConfigVersion.cmake" COMPATIBILITY SameMajorVersion)
configure_file(cmake/reelConfig.cmake.in "${staging_folder}/reelConfig.cmake" @ONLY)
install(FILES cmake/Dependencies.cmake "${staging_folder}/reelConfig.cmake" "${staging_folder}/reelConfigVersion.cmake"
        DESTINATION "${package_folder}")

# pkg-config reel. Its paths start from the file's own folder, so that the install can be moved.
file(RELATIVE_PATH pc_prefix "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
string(REGEX REPLACE "/$" "" pc_prefix "${pc_prefix}")
file(RELATIVE_PATH pc_libdir "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_LIBDIR}")
file(RELATIVE_PATH pc_includedir "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
function(reel_install_pkg_config pc_name pc_requires pc_libs)
  configure_file(cmake/reel.pc.in "${staging_folder}/${pc_name}.pc" @ONLY)
  install(FILES "${staging_folder}/${pc_name}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endfunction()
set(static_requires "libhwy openblas spdlog zlib")
set(static_libs "-L\${libdir} -l:libreel.a ${OpenMP_CXX_FLAGS} -l${CMAKE_DL_LIBS} -lstdc++ -lm")
if(BUILD_SHARED_LIBS)
  reel_install_pkg_config(reel "" "-L\${libdir} -lreel")
else()
  reel_install_pkg_config(reel "${static_requires}" "${static_libs}")
endif()

# The archive's targets have a file of their own, so that only its users need the dependencies' development files.
if(BUILD_SHARED_LIBS AND PROJECT_IS_TOP_LEVEL)
  install(TARGETS reel_static EXPORT reelStaticTargets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(EXPORT reelStaticTargets NAMESPACE reel:: DESTINATION "${package_folder}")
endif()
if(PROJECT_IS_TOP_LEVEL OR NOT BUILD_SHARED_LIBS)
  reel_install_pkg_config(reel-static "${static_requires}" "${static_libs}")
endif()

if(TARGET reel_onnx)
  set_target_properties(reel_onnx PROPERTIES INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS reel_onnx EXPORT reelTargets)
  install(FILES io/onnx.h DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/reel/io")
  if(NOT BUILD_SHARED_LIBS)
    set(pc_onnx_requires protobuf)
    set(pc_onnx_libs "${REEL_ONNX_PROTO_LIBRARY}")
  endif()
  configure_file(cmake/reel-onnx.pc.in "${staging_folder}/reel-onnx.pc" @ONLY)
  install(FILES "${staging_folder}/reel-onnx.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endif()
