# The install carries this file, so that a program which links the static library finds the same libraries.
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(spdlog REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ReelHighway REQUIRED IMPORTED_TARGET libhwy>=1.0.3)

# Debian keeps several builds of OpenBLAS side by side and ranks the pthread one first. Only the OpenMP one shares our
# threads, and is safe to call from them.
function(reel_find_openblas)
  set(module openblas)
  pkg_get_variable(folder openblas libdir)
  if(folder MATCHES "^(.*)/openblas-(pthread|serial)/?$")
    set(openmp_module "${CMAKE_MATCH_1}/openblas-openmp/pkgconfig/openblas.pc")
    if(EXISTS "${openmp_module}")
      set(module "${openmp_module}")
    endif()
  endif()
  pkg_check_modules(ReelOpenBLAS REQUIRED IMPORTED_TARGET "${module}")
endfunction()
reel_find_openblas()
