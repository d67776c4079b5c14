function(add_test_patch name source)
  compart_add_patch(${name} SOURCES ${source} LIBRARIES compart::zlib)
  target_compile_definitions(${name} PRIVATE ${ARGN})
  target_compile_options(${name} PRIVATE -O1)
  never_sanitize(${name})
endfunction()

add_test_patch(tenfold arithmetic.cpp "CHANGE=* 10")
# One test loads it 10,000 times, and most of it would be debug information.
target_compile_options(tenfold PRIVATE -g0)
add_test_patch(plus_one arithmetic.cpp "CHANGE=+ 1")
add_test_patch(additions additions.cpp)

compart_add_patch(stray SOURCES stray.cpp)
target_include_directories(stray PRIVATE ..)
compart_add_patch(sale SOURCES sale.cpp)
compart_add_patch(doubled SOURCES doubled.cpp)
foreach(patch IN ITEMS stray sale doubled)
  target_compile_options(${patch} PRIVATE -O0)
endforeach()
never_sanitize(stray sale doubled)

# Another build of the same version, which says so.
add_library(tally_checked SHARED ../../examples/patches/tally.c)
target_compile_definitions(tally_checked PRIVATE TALLY_VERSION=1)
target_compile_options(tally_checked PRIVATE -fsanitize=signed-integer-overflow -fsanitize-recover=all)
target_link_options(tally_checked PRIVATE -fsanitize=signed-integer-overflow)
share_sanitizer_runtime(tally_checked)
set_target_properties(tally_checked PROPERTIES OUTPUT_NAME tally)
