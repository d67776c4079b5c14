# The tests build the other files here themselves, with each compiler.

add_library(fixed SHARED library.c)
add_library(fixed_new SHARED library.c)
target_compile_definitions(fixed_new PRIVATE FIXED)
set_target_properties(fixed_new PROPERTIES OUTPUT_NAME fixed LIBRARY_OUTPUT_DIRECTORY new)
foreach(library IN ITEMS fixed fixed_new)
  target_compile_options(${library} PRIVATE -O2 -g)
  target_link_options(${library} PRIVATE LINKER:--build-id)
endforeach()

add_executable(metering metering.cpp driver.c)
target_compile_options(metering PRIVATE -O0)
target_link_libraries(metering PRIVATE compart::control)
compart_link_wrapped(metering PRIVATE fixed)
