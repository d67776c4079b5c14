# How our own examples, tests and benchmarks are built. None of it reaches a user's targets.

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror)
# Imported targets are system headers by default, which would hide the warnings in ours.
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)

foreach(wrapper IN ITEMS zlib zstd minizip png expat stb_image jpeg webp lzma brotli openssl control)
  if(NOT compart_${wrapper}_FOUND)
    message(FATAL_ERROR "The examples, tests and benchmarks need the development files of ${wrapper}.")
  endif()
endforeach()

set(COMPART_SANITIZE "" CACHE STRING "Sanitizers for our own programs, as in -fsanitize=")
if(COMPART_SANITIZE)
  add_compile_options(-fsanitize=${COMPART_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${COMPART_SANITIZE})
endif()

# For what a helper loads, since it has no sanitizer's runtime, and for deliberate flaws, which no sanitizer may find first.
function(never_sanitize)
  foreach(target IN LISTS ARGN)
    target_compile_options(${target} PRIVATE -fno-sanitize=all)
    target_link_options(${target} PRIVATE -fno-sanitize=all)
  endforeach()
endfunction()

# gcc does so by default. clang's shared runtimes are in a folder that the loader does not search.
function(share_sanitizer_runtime)
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    execute_process(COMMAND "${CMAKE_CXX_COMPILER}" --print-runtime-dir OUTPUT_VARIABLE runtimes OUTPUT_STRIP_TRAILING_WHITESPACE)
    foreach(target IN LISTS ARGN)
      target_link_options(${target} PRIVATE -shared-libsan "-Wl,-rpath,${runtimes}")
    endforeach()
  endif()
endfunction()

if(COMPART_TESTS OR COMPART_BENCHMARKS)
  add_library(faulty SHARED tests/support/faulty.c tests/support/faulty_memory.c tests/support/faulty_shapes.c)
  target_compile_options(faulty PRIVATE -fno-builtin)
  add_library(hostile SHARED tests/support/hostile.c)
  add_library(filing SHARED tests/support/filing.c)
  add_library(tuned SHARED tests/support/tuned.c)
  never_sanitize(faulty hostile filing tuned)
  target_link_libraries(faulty PRIVATE "${COMPART_zlib_LIBRARY}" m)
endif()
