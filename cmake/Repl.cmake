# The `reel` program, and the companions that it starts for the REPL. Only they link LLVM.
include(GNUInstallDirs)
option(REEL_WITH_COMMAND "Build the reel program, if CLI11 is found" ${PROJECT_IS_TOP_LEVEL})
option(REEL_WITH_REPL "Build the REPL, if Clang 19's libraries and libedit are found" ON)
if(REEL_WITH_COMMAND)
  find_path(REEL_CLI11_INCLUDE_DIR CLI/CLI.hpp)
  mark_as_advanced(REEL_CLI11_INCLUDE_DIR)
endif()
if(NOT (REEL_WITH_COMMAND AND REEL_CLI11_INCLUDE_DIR))
  message(STATUS "reel: building without CLI11, and so without the reel program and its REPL")
  return()
endif()

set(repl "${PROJECT_SOURCE_DIR}/repl")
file(CREATE_LINK "${repl}" "${REEL_INCLUDE_DIR}/reel/repl" SYMBOLIC)
set(REEL_COMPANION_DIR "${CMAKE_INSTALL_LIBEXECDIR}/reel")

# LLVM's own package files fail unless every one of its tools is installed.
if(REEL_WITH_REPL)
  set(REEL_LLVM_ROOT /usr/lib/llvm-19 CACHE PATH "Where LLVM 19 and Clang 19 are installed")
  find_path(REEL_LLVM_INCLUDE_DIR llvm/ExecutionEngine/Orc/LLJIT.h PATHS "${REEL_LLVM_ROOT}/include" NO_DEFAULT_PATH)
  find_path(REEL_CLANG_INCLUDE_DIR clang/Interpreter/Interpreter.h PATHS "${REEL_LLVM_ROOT}/include" NO_DEFAULT_PATH)
  find_path(REEL_CLANG_RESOURCE_DIR include/stddef.h PATHS "${REEL_LLVM_ROOT}/lib/clang/19" NO_DEFAULT_PATH)
  find_library(REEL_LLVM_LIBRARY LLVM-19 PATHS "${REEL_LLVM_ROOT}/lib" NO_DEFAULT_PATH)
  find_library(REEL_CLANG_LIBRARY clang-cpp PATHS "${REEL_LLVM_ROOT}/lib" NO_DEFAULT_PATH)
  mark_as_advanced(REEL_LLVM_INCLUDE_DIR REEL_CLANG_INCLUDE_DIR REEL_CLANG_RESOURCE_DIR REEL_LLVM_LIBRARY
                   REEL_CLANG_LIBRARY)
  pkg_check_modules(ReelEdit QUIET IMPORTED_TARGET libedit)
endif()
if(NOT REEL_WITH_REPL)
  set(why_no_repl "REEL_WITH_REPL is off")
elseif(NOT BUILD_SHARED_LIBS)
  set(why_no_repl "it needs the shared library, and BUILD_SHARED_LIBS is off")
elseif(NOT (REEL_LLVM_INCLUDE_DIR AND REEL_CLANG_INCLUDE_DIR AND REEL_CLANG_RESOURCE_DIR AND REEL_LLVM_LIBRARY
            AND REEL_CLANG_LIBRARY))
  set(why_no_repl "the libraries of Clang 19 were not found (Debian's libclang-cpp19-dev, libclang-19-dev, llvm-19-dev)")
elseif(NOT ReelEdit_FOUND)
  set(why_no_repl "libedit was not found (Debian's libedit-dev)")
else()
  set(why_no_repl "")
endif()

add_library(reel_installation STATIC "${repl}/internal/installation.cpp")
set(companions "${CMAKE_INSTALL_FULL_LIBEXECDIR}/reel")
file(RELATIVE_PATH companions_to_bin "${companions}" "${CMAKE_INSTALL_FULL_BINDIR}")
file(RELATIVE_PATH bin_to_companions "${CMAKE_INSTALL_FULL_BINDIR}" "${companions}")
file(RELATIVE_PATH bin_to_headers "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
file(RELATIVE_PATH bin_to_libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
target_compile_definitions(
  reel_installation
  PRIVATE "REEL_COMPANIONS_TO_BIN=\"${companions_to_bin}\"" "REEL_BIN_TO_COMPANIONS=\"${bin_to_companions}\""
          "REEL_BIN_TO_HEADERS=\"${bin_to_headers}\"" "REEL_BIN_TO_LIBRARIES=\"${bin_to_libraries}\""
          "REEL_WHY_NO_REPL=\"${why_no_repl}\""
  INTERFACE "REEL_VERSION_TEXT=\"${PROJECT_VERSION}\"")
target_link_libraries(reel_installation PUBLIC reel)
reel_set_warnings(reel_installation)

function(reel_add_program target name destination)
  add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE reel_installation)
  reel_set_warnings(${target})
  cmake_path(ABSOLUTE_PATH destination BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}" OUTPUT_VARIABLE folder)
  file(RELATIVE_PATH to_libraries "${folder}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin"
                                             INSTALL_RPATH "$ORIGIN/${to_libraries}" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${target} DESTINATION "${destination}")
endfunction()

# A program that `reel` starts with become_companion. The arguments after its name are its sources.
function(reel_add_companion target name)
  reel_add_program(${target} ${name} "${REEL_COMPANION_DIR}" ${ARGN})
  add_dependencies(reel_command ${target})
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${repl}/commands/*.cpp")
reel_add_program(reel_command reel "${CMAKE_INSTALL_BINDIR}" "${repl}/main.cpp" ${sources})
target_include_directories(reel_command SYSTEM PRIVATE "${REEL_CLI11_INCLUDE_DIR}")
# CLI11 takes four times as long to compile when optimised, and runs once.
set_source_files_properties("${repl}/main.cpp" PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties("${repl}/commands/run.cpp" PROPERTIES
                            COMPILE_DEFINITIONS "REEL_COMPILER=\"${CMAKE_CXX_COMPILER}\"")
if(TARGET reel_onnx)
  reel_add_companion(reel_inspect_onnx reel-inspect-onnx "${repl}/inspect_onnx.cpp")
  target_link_libraries(reel_inspect_onnx PRIVATE reel_onnx)
endif()

if(why_no_repl)
  message(STATUS "reel: building without the REPL: ${why_no_repl}")
  return()
endif()

# These files only call LLVM, and optimising its headers would double the time that they take to compile.
function(reel_use_llvm target)
  target_include_directories(${target} SYSTEM PRIVATE "${REEL_LLVM_INCLUDE_DIR}" "${REEL_CLANG_INCLUDE_DIR}")
  target_link_libraries(${target} PRIVATE "${REEL_LLVM_LIBRARY}")
  target_compile_options(${target} PRIVATE -O0 -fvisibility-inlines-hidden)
endfunction()

# What the engine and the compiler share, the prelude's text included.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${repl}/internal/prelude.h")
file(READ "${repl}/internal/prelude.h" prelude)
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/repl/prelude.inc" CONTENT "R\"prelude(@prelude@)prelude\"" @ONLY)
add_library(reel_messages STATIC "${repl}/internal/channel.cpp" "${repl}/internal/prelude_text.cpp")
target_include_directories(reel_messages PRIVATE "${PROJECT_BINARY_DIR}/repl")
target_link_libraries(reel_messages PUBLIC reel_installation)
reel_set_warnings(reel_messages)

file(GLOB sources CONFIGURE_DEPENDS "${repl}/internal/compiler/*.cpp")
reel_add_companion(reel_compiler reel-compiler ${sources})
reel_use_llvm(reel_compiler)
target_link_libraries(reel_compiler PRIVATE reel_messages "${REEL_CLANG_LIBRARY}")
target_link_options(reel_compiler PRIVATE LINKER:--as-needed)
set_source_files_properties(
  "${repl}/internal/compiler/headers.cpp"
  PROPERTIES COMPILE_DEFINITIONS "REEL_CLANG_RESOURCE_DIR=\"${REEL_CLANG_RESOURCE_DIR}\"")

file(GLOB sources CONFIGURE_DEPENDS "${repl}/internal/*.cpp" "${repl}/internal/text/*.cpp")
list(FILTER sources EXCLUDE REGEX "/(installation|channel|prelude_text|linker)\\.cpp$")
find_package(Threads REQUIRED)
add_library(reel_linker OBJECT "${repl}/internal/linker.cpp")
reel_use_llvm(reel_linker)
target_link_libraries(reel_linker PRIVATE reel)
add_library(reel_engine STATIC ${sources})
target_link_libraries(reel_engine PUBLIC reel_messages PRIVATE reel_linker "${REEL_LLVM_LIBRARY}" Threads::Threads
                                                               ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS "${repl}/internal/terminal/*.cpp")
reel_add_companion(reel_repl reel-repl ${sources})
target_link_libraries(reel_repl PRIVATE reel_engine PkgConfig::ReelEdit)

foreach(target IN ITEMS reel_linker reel_engine)
  reel_set_warnings(${target})
endforeach()
# Their time goes to the compiler and to the user's code.
foreach(target IN ITEMS reel_engine reel_repl)
  target_compile_options(${target} PRIVATE -O1)
endforeach()
