# For a project's own wrappers, patch files and preload libraries.

# Links TARGET to a library that it wraps: a shared library target, or the path of one. The gates answer every
# call, so the linker would otherwise drop the library, and then not export the gates.
function(compart_link_wrapped target scope first_library)
  foreach(library IN ITEMS "${first_library}" ${ARGN})
    if(COMPART_PASS_THROUGH)
      target_link_libraries(${target} ${scope} "${library}" compart::compart)
      continue()
    endif()
    set(file "${library}")
    if(TARGET "${library}")
      set(file "$<TARGET_FILE:${library}>")
    endif()
    target_link_libraries(${target} ${scope}
      "-Wl,--push-state,--no-as-needed,${file},--pop-state" "${library}" compart::compart)
  endforeach()
endfunction()

# compart_add_patch(NAME SOURCES FILE... LIBRARIES TARGET...) builds the patch file NAME.so.
function(compart_add_patch name)
  cmake_parse_arguments(PARSE_ARGV 1 patch "" "" "SOURCES;LIBRARIES")
  if(patch_UNPARSED_ARGUMENTS OR NOT patch_SOURCES)
    message(FATAL_ERROR "Write compart_add_patch(${name} SOURCES file... LIBRARIES compart::zlib...)")
  endif()
  add_library(${name} MODULE ${patch_SOURCES})
  set_target_properties(${name} PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_link_libraries(${name} PRIVATE compart::compart ${patch_LIBRARIES})
  target_compile_definitions(${name} PRIVATE COMPART_DETAIL_PATCH_FILE)
  # A backtrace names the build. Not every compiler asks for that by itself.
  target_link_options(${name} PRIVATE LINKER:--build-id)
  # The loader never unloads a file that has a unique symbol.
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-gnu-unique>)
endfunction()

# compart_add_preload(NAME HEADERS WRAPPER... [LIBRARIES TARGET...]) builds NAME.so for compart run --preload. It takes
# the LIBRARIES' include folders and definitions, and does not link to them.
function(compart_add_preload name)
  cmake_parse_arguments(PARSE_ARGV 1 preload "" "" "HEADERS;LIBRARIES")
  if(preload_UNPARSED_ARGUMENTS OR NOT preload_HEADERS)
    message(FATAL_ERROR "Write compart_add_preload(${name} HEADERS wrapper.hpp... LIBRARIES target...)")
  endif()
  set(stem "${CMAKE_CURRENT_BINARY_DIR}/${name}_preload")
  list(TRANSFORM preload_HEADERS REPLACE "(.+)" "#include \"\\1\"\n")
  string(JOIN "" includes "#include <compart/run/preload.hpp>\n" ${preload_HEADERS})
  file(CONFIGURE OUTPUT "${stem}.cpp" CONTENT "@includes@" @ONLY)
  # Our copies of C++ templates must not take the place of the program's.
  file(CONFIGURE OUTPUT "${stem}.map" CONTENT "{ local: _Z*; };\n")
  add_library(${name} MODULE "${stem}.cpp")
  set_target_properties(${name} PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(${name} PRIVATE compart::compart)
  target_compile_definitions(${name} PRIVATE COMPART_DETAIL_PRELOAD)
  target_include_directories(${name} PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_options(${name} PRIVATE "LINKER:-Bsymbolic-functions,-z,now" "SHELL:-Xlinker \"--version-script=${stem}.map\"")
  foreach(library IN LISTS preload_LIBRARIES)
    target_include_directories(${name} PRIVATE "$<TARGET_PROPERTY:${library},INTERFACE_INCLUDE_DIRECTORIES>")
    target_compile_definitions(${name} PRIVATE "$<TARGET_PROPERTY:${library},INTERFACE_COMPILE_DEFINITIONS>")
  endforeach()
endfunction()
