# The flags go in CMAKE_CXX_FLAGS, which the tests hand on to the programs that they compile.
if(NOT REEL_SANITIZE)
  return()
endif()

set(flags "-fsanitize=${REEL_SANITIZE} -fno-omit-frame-pointer")
# An index past the end of a span or an array often stays within memory that the sanitizer takes to be good.
string(APPEND CMAKE_CXX_FLAGS " ${flags} -D_GLIBCXX_ASSERTIONS")
string(APPEND CMAKE_C_FLAGS " ${flags}")
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_link_options("$<$<LINK_LANGUAGE:C>:-fsanitize-link-c++-runtime;-lstdc++>")
endif()
# With this, ccache shares objects that have debug information among checkouts.
add_compile_options("-fdebug-prefix-map=${PROJECT_SOURCE_DIR}=.")
