# A library with a right wrapper and a mistaken one, and a program that has either preloaded, or the second linked.

add_library(sample SHARED sample.c)
add_library(bare SHARED bare.c)

add_executable(uses_sample uses_sample.c)
target_link_libraries(uses_sample PRIVATE sample bare)
add_executable(links_mistaken uses_sample.c linked_wrappers.cpp)
compart_link_wrapped(links_mistaken PRIVATE sample bare)

compart_add_preload(right_sample HEADERS sample.hpp)
compart_add_preload(mistaken_sample HEADERS mistaken.hpp)

# The tests say at which offset the library went wrong, and optimising may change that.
foreach(target IN ITEMS sample uses_sample links_mistaken right_sample mistaken_sample)
  target_compile_options(${target} PRIVATE -O0 $<$<COMPILE_LANGUAGE:C>:-D_GNU_SOURCE>)
endforeach()
