# Defines the compart:: targets from compart_INCLUDE_DIRS and compart_HELPER_DIR, for the source tree and an
# installation alike.
# Sets compart_NOT_FOUND_MESSAGE if a dependency is missing, and compart_NAME_FOUND for each wrapper.

# Links TARGET to a library that it wraps: a shared library target, or the path of one. The gates answer every
# call, so the linker would otherwise drop the library, and then not export the gates.
function(compart_link_wrapped target scope first_library)
  foreach(library IN ITEMS "${first_library}" ${ARGN})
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

# A fourth argument names the target of a wrapper that this one includes.
function(_compart_add_wrapper name header library)
  find_path(COMPART_${name}_INCLUDE_DIR "${header}")
  find_library(COMPART_${name}_LIBRARY "lib${library}.so")
  mark_as_advanced(COMPART_${name}_INCLUDE_DIR COMPART_${name}_LIBRARY)
  if(NOT COMPART_${name}_INCLUDE_DIR OR NOT COMPART_${name}_LIBRARY OR (ARGN AND NOT TARGET "${ARGN}"))
    set(compart_${name}_FOUND FALSE PARENT_SCOPE)
    return()
  endif()
  set(compart_${name}_FOUND TRUE PARENT_SCOPE)
  if(NOT TARGET compart::${name})
    add_library(compart::${name} INTERFACE IMPORTED GLOBAL)
    target_include_directories(compart::${name} INTERFACE "${COMPART_${name}_INCLUDE_DIR}")
    compart_link_wrapped(compart::${name} INTERFACE "${COMPART_${name}_LIBRARY}")
    target_link_libraries(compart::${name} INTERFACE ${ARGN})
  endif()
endfunction()

unset(compart_NOT_FOUND_MESSAGE)
find_package(fmt 9 QUIET CONFIG)
find_path(COMPART_BOOST_INCLUDE_DIR boost/preprocessor/cat.hpp)
find_path(COMPART_UNWIND_INCLUDE_DIR libunwind-common.h)
find_library(COMPART_UNWIND_LIBRARY unwind)
mark_as_advanced(COMPART_BOOST_INCLUDE_DIR COMPART_UNWIND_INCLUDE_DIR COMPART_UNWIND_LIBRARY)
if(NOT fmt_FOUND OR NOT COMPART_BOOST_INCLUDE_DIR OR NOT COMPART_UNWIND_INCLUDE_DIR OR NOT COMPART_UNWIND_LIBRARY)
  set(compart_NOT_FOUND_MESSAGE
      "compart needs fmt 9 or later, Boost's headers and libunwind. On Debian: libfmt-dev libboost-dev libunwind-dev")
  return()
endif()

if(NOT TARGET compart::compart)
  add_library(compart::compart INTERFACE IMPORTED GLOBAL)
  target_compile_features(compart::compart INTERFACE cxx_std_20)
  target_compile_definitions(compart::compart INTERFACE "COMPART_DETAIL_HELPER_DIR=\"${compart_HELPER_DIR}\"")
  target_include_directories(compart::compart INTERFACE
    ${compart_INCLUDE_DIRS} "${COMPART_BOOST_INCLUDE_DIR}" "${COMPART_UNWIND_INCLUDE_DIR}")
  # libunwind has its own _Unwind_ functions, which break C++ exceptions unless libgcc's come first.
  target_link_libraries(compart::compart INTERFACE fmt::fmt
    "-Wl,--push-state,--no-as-needed,-lgcc_s,${COMPART_UNWIND_LIBRARY},--pop-state")
endif()

_compart_add_wrapper(zlib zlib.h z)
_compart_add_wrapper(zstd zstd.h zstd)
_compart_add_wrapper(minizip minizip/zip.h minizip compart::zlib)
_compart_add_wrapper(png png.h png16 compart::zlib)
_compart_add_wrapper(expat expat.h expat)
_compart_add_wrapper(stb_image stb/stb_image.h stb)
_compart_add_wrapper(jpeg jpeglib.h jpeg)
_compart_add_wrapper(webp webp/decode.h webp)
_compart_add_wrapper(lzma lzma.h lzma)
_compart_add_wrapper(brotlidec brotli/decode.h brotlidec)
_compart_add_wrapper(brotli brotli/encode.h brotlienc compart::brotlidec)
# Programs that use minizip include <zip.h>.
if(compart_minizip_FOUND)
  target_include_directories(compart::minizip INTERFACE "${COMPART_minizip_INCLUDE_DIR}/minizip")
endif()

# OpenSSL is not wrapped: it is on the application's side.
find_package(OpenSSL 3 QUIET COMPONENTS Crypto)
set(compart_openssl_FOUND ${OPENSSL_FOUND})
if(OPENSSL_FOUND AND NOT TARGET compart::openssl)
  add_library(compart::openssl INTERFACE IMPORTED GLOBAL)
  target_include_directories(compart::openssl INTERFACE "${OPENSSL_INCLUDE_DIR}")
  target_link_libraries(compart::openssl INTERFACE compart::compart "${OPENSSL_CRYPTO_LIBRARY}")
endif()

find_package(nlohmann_json 3.9 QUIET CONFIG)
find_path(COMPART_SODIUM_INCLUDE_DIR sodium.h)
find_library(COMPART_SODIUM_LIBRARY sodium)
mark_as_advanced(COMPART_SODIUM_INCLUDE_DIR COMPART_SODIUM_LIBRARY)
set(compart_control_FOUND FALSE)
if(nlohmann_json_FOUND AND COMPART_SODIUM_INCLUDE_DIR AND COMPART_SODIUM_LIBRARY)
  set(compart_control_FOUND TRUE)
  if(NOT TARGET compart::control)
    get_target_property(_compart_json_dirs nlohmann_json::nlohmann_json INTERFACE_INCLUDE_DIRECTORIES)
    add_library(compart::control INTERFACE IMPORTED GLOBAL)
    target_include_directories(compart::control INTERFACE "${COMPART_SODIUM_INCLUDE_DIR}" ${_compart_json_dirs})
    target_link_libraries(compart::control INTERFACE compart::compart "${COMPART_SODIUM_LIBRARY}")
  endif()
endif()
