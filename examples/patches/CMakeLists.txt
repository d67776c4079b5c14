foreach(kind IN ITEMS changed_logic new_import new_function added_call new_string)
  compart_add_patch(${kind} SOURCES ${kind}.cpp LIBRARIES compart::zlib)
  # They all compile the gate, and compile little else.
  target_compile_options(${kind} PRIVATE -O0)
  never_sanitize(${kind})
endforeach()

add_library(tally SHARED tally.c)
target_compile_definitions(tally PRIVATE TALLY_VERSION=1)
add_library(tally_2 SHARED tally.c)
target_compile_definitions(tally_2 PRIVATE TALLY_VERSION=2)
set_target_properties(tally_2 PROPERTIES OUTPUT_NAME tally LIBRARY_OUTPUT_DIRECTORY 2)
never_sanitize(tally tally_2)
