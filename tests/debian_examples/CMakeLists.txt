# Builds the example programs that Debian ships with zlib and zstd twice: as they are, and with only the
# include changed. Those left out are not C++ even with -fpermissive, or are not programs that call the library.

set(COMPART_DEBIAN_DOCS "/usr/share/doc" CACHE PATH "Where zlib1g-dev/examples and libzstd-dev/examples are")
set(zlib_folder "${COMPART_DEBIAN_DOCS}/zlib1g-dev/examples")
set(zstd_folder "${COMPART_DEBIAN_DOCS}/libzstd-dev/examples")

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(reason "they are C, which only g++ -fpermissive compiles as C++")
elseif(NOT EXISTS "${zlib_folder}/zpipe.c" OR NOT EXISTS "${zstd_folder}/common.h")
  set(reason "they are not in ${COMPART_DEBIAN_DOCS}")
endif()
if(reason)
  message(WARNING "Skipping Debian's examples: ${reason}")
  add_test(NAME debian_examples COMMAND echo "Skipped: ${reason}")
  set_tests_properties(debian_examples PROPERTIES SKIP_REGULAR_EXPRESSION "Skipped")
  return()
endif()

function(add_example library name)
  file(READ "${${library}_folder}/${name}.c" source)
  file(CONFIGURE OUTPUT plain/${name}.cpp CONTENT "@source@" @ONLY)
  string(REGEX REPLACE "#include [<\"]${library}\\.h[>\"]" "#include <compart/${library}.hpp>" source "${source}")
  file(CONFIGURE OUTPUT wrapped/${name}.cpp CONTENT "@source@" @ONLY)
  foreach(form IN ITEMS plain wrapped)
    add_executable(${form}_${name} "${CMAKE_CURRENT_BINARY_DIR}/${form}/${name}.cpp")
    set_target_properties(${form}_${name} PROPERTIES
      RUNTIME_OUTPUT_DIRECTORY ${form} OUTPUT_NAME ${name} COMPILE_OPTIONS "-w;-fpermissive;-O0;-g0"
      COMPILE_DEFINITIONS "${ARGN}" INCLUDE_DIRECTORIES "${${library}_folder}" EXPORT_COMPILE_COMMANDS OFF)
  endforeach()
  target_link_libraries(plain_${name} PRIVATE "${COMPART_${library}_LIBRARY}")
  target_link_libraries(wrapped_${name} PRIVATE compart::${library})
endfunction()

foreach(name IN ITEMS fitblk gun gzappend gzjoin zpipe)
  add_example(zlib ${name})
endforeach()
add_example(zlib zran TEST)
foreach(name IN ITEMS dictionary_compression dictionary_decompression multiple_simple_compression
                      multiple_streaming_compression simple_compression simple_decompression
                      streaming_compression streaming_decompression streaming_memory_usage)
  add_example(zstd ${name})
endforeach()
add_example(zstd streaming_compression_thread_pool ZSTD_STATIC_LINKING_ONLY)

foreach(backend IN ITEMS pkey mprotect sealed process)
  add_test(NAME ${backend}_debian_examples COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check" "${CMAKE_CURRENT_BINARY_DIR}")
  set_tests_properties(${backend}_debian_examples PROPERTIES ENVIRONMENT COMPART_BACKEND=${backend} LABELS ${backend})
endforeach()
