# Plain programs that use the image and compression libraries, each also with its memory in SAFE.

find_package(SQLite3 REQUIRED)
# Its structs differ between its two interfaces.
include_directories(SYSTEM "${COMPART_jpeg_INCLUDE_DIR}")

add_library(in_safe OBJECT in_safe.cpp)
target_link_libraries(in_safe PUBLIC compart::compart)
target_compile_options(in_safe PRIVATE -O0)
target_link_options(in_safe INTERFACE LINKER:--wrap=main,--wrap=malloc,--wrap=calloc,--wrap=free)

function(add_user name)
  add_library(uses_${name}_code OBJECT uses_${name}.c)
  target_compile_definitions(uses_${name}_code PRIVATE _GNU_SOURCE)
  add_executable(uses_${name})
  add_executable(uses_${name}_in_safe)
  target_link_libraries(uses_${name} PRIVATE uses_${name}_code ${ARGN})
  target_link_libraries(uses_${name}_in_safe PRIVATE uses_${name}_code in_safe ${ARGN})
endfunction()

add_user(brotli "${COMPART_brotli_LIBRARY}" "${COMPART_brotlidec_LIBRARY}")
add_library(shapes SHARED shapes.c)
never_sanitize(shapes)
add_user(shapes shapes)
compart_add_preload(shapes_preload HEADERS shapes.hpp)
target_compile_options(shapes_preload PRIVATE -O0)

add_executable(notes_in_safe ../../examples/sqlite/notes.c)
target_link_libraries(notes_in_safe PRIVATE in_safe SQLite::SQLite3)

foreach(name IN ITEMS jpeg lzma webp)
  add_user(${name} "${COMPART_${name}_LIBRARY}")
endforeach()

add_executable(late_index late_index.c)
target_compile_definitions(late_index PRIVATE _GNU_SOURCE)
target_link_libraries(late_index PRIVATE "${COMPART_lzma_LIBRARY}")

# The real libraries under their own sonames, with a few functions replaced.
foreach(name IN ITEMS jpeg webp)
  get_property(soname GLOBAL PROPERTY _compart_soname_of_${name})
  string(REGEX MATCH "[0-9]+$" version ${soname})
  find_library(COMPART_STATIC_${name} lib${name}.a REQUIRED)
  add_library(lying_${name} SHARED lying_${name}.c)
  never_sanitize(lying_${name})
  set_target_properties(lying_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY lying)
  target_link_libraries(lying_${name} PRIVATE -Wl,--whole-archive "${COMPART_STATIC_${name}}" -Wl,--no-whole-archive m)
  target_link_options(lying_${name} PRIVATE LINKER:-Bsymbolic,--allow-multiple-definition)
endforeach()
# From 1.3 on, that is a library of its own.
find_library(COMPART_SHARPYUV_LIBRARY sharpyuv)
if(COMPART_SHARPYUV_LIBRARY)
  target_link_libraries(lying_webp PRIVATE "${COMPART_SHARPYUV_LIBRARY}")
endif()
add_executable(misled misled.c)
target_compile_definitions(misled PRIVATE _GNU_SOURCE)
target_link_libraries(misled PRIVATE in_safe lying_jpeg lying_webp)
