# Usage: cmake -DHEADERS= -DPRIVATE= -DHIDDEN= -DVERSION= -DSOVERSION= -DOUTPUT= -P write_exports.cmake
#
# Writes the linker version script for reel_export. It knows only as much C++ as reel's headers use; the test `exports`
# holds it to a compiler's reading.
cmake_minimum_required(VERSION 3.22)

# reel::nn::Dense becomes 4reel2nn5Dense.
function(mangle result name)
  string(REPLACE "::" ";" parts "${name}")
  set(mangled "")
  foreach(part IN LISTS parts)
    string(LENGTH "${part}" length)
    string(APPEND mangled "${length}${part}")
  endforeach()
  set(${result} "${mangled}" PARENT_SCOPE)
endfunction()

# Every overload of a function, or a variable.
function(add_function name)
  mangle(name "${name}")
  set(patterns ${patterns} "_ZN${name}[BEI]*" PARENT_SCOPE)
endfunction()

# Members with each kind of qualifier; then the type information, without which an exception cannot be caught, the
# virtual table, and the thunks of a second base.
function(add_class name)
  mangle(name "${name}")
  set(patterns ${patterns} "_ZN${name}*" "_ZN[KOR]${name}*" "_ZNK[OR]${name}*" "_ZT[ISV]N${name}*" "_ZThn*_N${name}*"
      PARENT_SCOPE)
endfunction()

# Replaces each outermost pair of brackets, with all that it holds, by `mark`.
function(collapse variable open close mark)
  set(pair "\\${open}[^${open}${close}]*\\${close}")
  while(${variable} MATCHES "${pair}")
    string(REGEX REPLACE "${pair}" "${mark}" ${variable} "${${variable}}")
  endwhile()
  set(${variable} "${${variable}}" PARENT_SCOPE)
endfunction()

function(add_header header)
  # What is left is a list of declarations, with % for parameters and @ for a body, and } where a namespace ends.
  file(READ "${header}" text)
  string(REGEX REPLACE "(//|#)[^\n]*|\"[^\"\n]*\"|'.'|[][\\\\]" "" text "${text}")
  string(REGEX REPLACE "namespace ([a-z_:]+) {" "namespace \\1;" text "${text}")
  collapse(text "(" ")" "%")
  collapse(text "{" "}" "@;")
  string(REPLACE "}" "};" text "${text}")
  string(REPLACE "\n" " " declarations "${text}")

  set(namespaces "")
  foreach(declaration IN LISTS declarations)
    list(JOIN namespaces "::" scope)
    if(declaration MATCHES "^ *namespace ([a-z_:]+)$")
      list(APPEND namespaces "${CMAKE_MATCH_1}")
    elseif(declaration MATCHES "}")
      list(POP_BACK namespaces)
    elseif(NOT scope OR declaration MATCHES " (enum|using) ")
      continue()
    elseif(declaration MATCHES " (class|struct) ([A-Za-z0-9_]+)( final)? (: [^%]*)?@")
      add_class("${scope}::${CMAKE_MATCH_2}")
    elseif(declaration MATCHES "@")
      continue()  # its user compiles it
    elseif(declaration MATCHES " operator[^a-z_]")
      mangle(name "${scope}")
      list(APPEND patterns "_ZN${name}[a-z][a-zA-Z][BEI]*")
    elseif(declaration MATCHES "^ *extern .* ([A-Za-z0-9_]+)$" OR declaration MATCHES ".* ([A-Za-z0-9_]+)%( noexcept)?$")
      add_function("${scope}::${CMAKE_MATCH_1}")
    endif()
  endforeach()
  set(patterns ${patterns} PARENT_SCOPE)
endfunction()

set(patterns "reel_*")  # the C ABI
foreach(header IN LISTS HEADERS)
  add_header("${header}")
endforeach()
list(REMOVE_DUPLICATES patterns)
list(JOIN patterns ";\n  " public)
set(script "REEL_${SOVERSION} {\nglobal:\n  ${public};\nlocal:\n")
foreach(signature IN LISTS HIDDEN)
  string(APPEND script "  extern \"C++\" { \"${signature}\"; };\n")
endforeach()
string(APPEND script "  *;\n};\n")

# The full version in this name stops a library from loading beside another release of reel.
if(PRIVATE)
  set(patterns "")
  foreach(name IN LISTS PRIVATE)
    if(name MATCHES "::[A-Z][^:]*$")
      add_class("${name}")
    elseif(name MATCHES "::[A-Z]")
      mangle(name "${name}")
      list(APPEND patterns "_ZN${name}[BE]*" "_ZNK${name}[BE]*")
    else()
      add_function("${name}")
    endif()
  endforeach()
  list(JOIN patterns ";\n  " private)
  string(APPEND script "REEL_PRIVATE_${VERSION} {\nglobal:\n  ${private};\n};\n")
endif()
file(WRITE "${OUTPUT}" "${script}")
