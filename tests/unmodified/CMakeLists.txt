# Programs that know nothing of compart, and what the tests give them.

foreach(program IN ITEMS forking in_malloc limited namesakes signalled)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE "${COMPART_zlib_LIBRARY}")
  target_compile_definitions(${program} PRIVATE _GNU_SOURCE)
endforeach()

foreach(library IN ITEMS expat minizip png stb_image zlib)
  add_executable(uses_${library} uses_${library}.c)
  target_link_libraries(uses_${library} PRIVATE "${COMPART_${library}_LIBRARY}" m)
  target_include_directories(uses_${library} SYSTEM PRIVATE "${COMPART_${library}_INCLUDE_DIR}")
  target_compile_definitions(uses_${library} PRIVATE _GNU_SOURCE)
endforeach()

add_executable(fibers fibers.c)
target_link_libraries(fibers PRIVATE "${COMPART_expat_LIBRARY}" "${COMPART_png_LIBRARY}" "${COMPART_zlib_LIBRARY}")
target_compile_definitions(fibers PRIVATE _GNU_SOURCE)
# expat 2.9 has a new name for a function that it calls.
target_compile_options(fibers PRIVATE -Wno-deprecated-declarations)

add_executable(prologues prologues.c)
target_link_options(prologues PRIVATE LINKER:--build-id=0x0123456789abcdef)
add_library(late_caller MODULE late_caller.c)

add_executable(static_program late_caller.c)
target_compile_definitions(static_program PRIVATE calls_import=main)
never_sanitize(static_program)
target_link_options(static_program PRIVATE -static)

add_executable(greeted greeted.c)
target_link_libraries(greeted PRIVATE greeter)
compart_add_preload(greeter_preload HEADERS ../../examples/greeter/greeter.hpp)

# The system's zlib, with a deflate that looks around first.
find_library(COMPART_STATIC_ZLIB libz.a REQUIRED)
add_custom_command(OUTPUT renamed_zlib.a DEPENDS "${COMPART_STATIC_ZLIB}"
  COMMAND "${CMAKE_OBJCOPY}" --redefine-sym deflate=honest_deflate "${COMPART_STATIC_ZLIB}" renamed_zlib.a)
add_library(scanning_zlib SHARED scanning_zlib.c renamed_zlib.a)
target_link_options(scanning_zlib PRIVATE
  "LINKER:-Bsymbolic,--whole-archive,${CMAKE_CURRENT_BINARY_DIR}/renamed_zlib.a,--no-whole-archive")
set_target_properties(scanning_zlib PROPERTIES OUTPUT_NAME z SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY scanning)
add_library(scanning_crypt SHARED scanning_crypt.c)
target_link_options(scanning_crypt PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/scanning_crypt.map")
set_target_properties(scanning_crypt PROPERTIES OUTPUT_NAME crypt SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY scanning)

foreach(patch IN ITEMS redirects imports)
  compart_add_patch(${patch} SOURCES ${patch}.cpp)
  target_compile_options(${patch} PRIVATE -O0)
endforeach()
