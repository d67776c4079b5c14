# compart_protect(TARGET [LIBRARIES NAME...] [GATE SONAME...] [HEADERS FILE...])
# Compiles the wrappers in a file of their own, and links that into a target whose sources may be C or any C++.
# A NAME is a shipped wrapper's, or the target of a shared library that one of the HEADERS wraps.
macro(compart_protect)
  # A macro, since a language can be enabled only outside any function.
  if(NOT CMAKE_CXX_COMPILER_LOADED AND CMAKE_CURRENT_FUNCTION)
    message(FATAL_ERROR "compart_protect compiles one C++ file, and cannot enable C++ inside the function "
      "${CMAKE_CURRENT_FUNCTION}. Add CXX to the languages in project().")
  elseif(NOT CMAKE_CXX_COMPILER_LOADED)
    enable_language(CXX)
  endif()
  _compart_protect("${ARGV}")
endmacro()

function(_compart_protect arguments)
  list(POP_FRONT arguments target)
  cmake_parse_arguments(asked "" "" "LIBRARIES;GATE;HEADERS" ${arguments})
  if(NOT TARGET "${target}" OR DEFINED asked_UNPARSED_ARGUMENTS OR NOT (asked_LIBRARIES OR asked_GATE OR asked_HEADERS))
    message(FATAL_ERROR "Write compart_protect(target LIBRARIES zlib... GATE libxml2.so.2...), after the target is added.")
  endif()
  get_property(type TARGET ${target} PROPERTY TYPE)
  if(NOT type MATCHES "^(EXECUTABLE|SHARED|MODULE)")
    message(FATAL_ERROR "compart_protect: ${target} is not an executable or a shared library, so the linker could leave "
      "the gates out. Call it for the target that links ${target}.")
  endif()
  set(gates ${target}_compart)
  if(TARGET ${gates})
    message(FATAL_ERROR "compart_protect: ${target} is protected already. Name all of its libraries in one call.")
  endif()

  get_property(wrappers GLOBAL PROPERTY _compart_wrappers)
  set(declarations "")
  list(REMOVE_DUPLICATES asked_GATE)
  foreach(soname IN LISTS asked_GATE)
    _compart_declare_by_name("${soname}")
  endforeach()

  set(source "${CMAKE_CURRENT_BINARY_DIR}/${gates}.cpp")
  add_library(${gates} OBJECT "${source}")
  target_link_libraries(${gates} PRIVATE compart::compart)
  set(includes "#include <compart/wrap.hpp>\n")
  foreach(name IN LISTS asked_LIBRARIES)
    _compart_add_to_gates("${name}")
  endforeach()
  foreach(header IN LISTS asked_HEADERS)
    string(APPEND includes "#include \"${header}\"\n")
    target_include_directories(${gates} PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}" "$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>")
  endforeach()
  file(CONFIGURE OUTPUT "${source}" CONTENT "// Made by compart_protect.\n@includes@@declarations@" @ONLY)

  # The project's own choices of standard, warnings and tools are for its own sources.
  set_target_properties(${gates} PROPERTIES CXX_STANDARD 20 POSITION_INDEPENDENT_CODE ON INTERPROCEDURAL_OPTIMIZATION OFF
    CXX_SCAN_FOR_MODULES OFF CXX_CLANG_TIDY "" EXPORT_COMPILE_COMMANDS OFF)
  if(NOT MSVC)
    target_compile_options(${gates} PRIVATE "SHELL:-std=gnu++20 -fexceptions -frtti -fno-lto -w")
  endif()
  # For <compart/safe.h>.
  get_property(dirs GLOBAL PROPERTY _compart_include_dirs)
  target_include_directories(${gates} SYSTEM INTERFACE ${dirs})
  if(COMPART_PASS_THROUGH)
    target_compile_definitions(${gates} INTERFACE COMPART_PASS_THROUGH)
  endif()
  # Last of all, since a project may write what the target links into its pkg-config file. target_link_libraries would
  # have to match the project's other calls, with a keyword or without.
  cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [[${CMAKE_SOURCE_DIR}]]
    CALL set_property TARGET [[${target}]] APPEND PROPERTY LINK_LIBRARIES [[${gates}]])")
endfunction()

# These two use the variables of _compart_protect.

function(_compart_declare_by_name soname)
  if(NOT soname MATCHES "^[A-Za-z0-9_.+-]+\\.so[A-Za-z0-9_.+-]*$")
    message(FATAL_ERROR "compart_protect: GATE takes sonames, such as libxml2.so.2, and \"${soname}\" is none.")
  endif()
  _compart_name_for_soname("${soname}" name)
  foreach(wrapper IN LISTS wrappers)
    get_property(wrapped GLOBAL PROPERTY _compart_soname_of_${wrapper})
    if(soname STREQUAL wrapped AND TARGET compart::${wrapper})
      set(asked_LIBRARIES ${asked_LIBRARIES} ${wrapper} PARENT_SCOPE)
      return()
    elseif(soname STREQUAL wrapped AND NOT wrapper STREQUAL brotli)
      set(name ${wrapper})
    endif()
  endforeach()
  string(MAKE_C_IDENTIFIER "${soname}" identifier)
  set(declarations "${declarations}COMPART_DETAIL_LIBRARY(${identifier}, \"${name}\", \"${soname}\");\n" PARENT_SCOPE)
endfunction()

function(_compart_add_to_gates name)
  # One header wraps both halves of brotli.
  string(REGEX REPLACE "^compart::" "" name "${name}")
  string(REGEX REPLACE "^brotlidec$" brotli name "${name}")
  if(name IN_LIST wrappers AND TARGET compart::${name})
    set(includes "${includes}#include <compart/${name}.hpp>\n" PARENT_SCOPE)
    target_link_libraries(${gates} PRIVATE compart::${name})
    target_include_directories(${gates} SYSTEM INTERFACE "${COMPART_${name}_INCLUDE_DIR}")
  elseif(name IN_LIST wrappers)
    get_property(reason GLOBAL PROPERTY _compart_why_no_${name})
    message(FATAL_ERROR "compart_protect: the wrapper for ${name} cannot be used: ${reason}.")
  elseif(asked_HEADERS AND TARGET "${name}")
    compart_link_wrapped(${gates} PRIVATE "${name}")
  else()
    list(REMOVE_ITEM wrappers brotlidec)
    list(JOIN wrappers ", " wrappers)
    message(FATAL_ERROR "compart_protect: there is no wrapper named \"${name}\". There are ${wrappers}. "
      "For any other library, write GATE and its soname.")
  endif()
endfunction()
