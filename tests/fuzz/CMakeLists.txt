set(fuzzers "${PROJECT_BINARY_DIR}/fuzzers")
add_custom_target(fuzzers)

# add_fuzzer(NAME [SOURCE...]) builds the target NAME_fuzzer from NAME.cpp. tests/fuzz/run runs all that are built.
function(add_fuzzer name)
  add_executable(${name}_fuzzer ${name}.cpp ${ARGN})
  set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(${name}_fuzzer PRIVATE -O1 ${sanitizers})
  target_link_options(${name}_fuzzer PRIVATE ${sanitizers} LINKER:--gc-sections)
  # ASan does not see a view that passes its end and stays in its buffer.
  target_compile_definitions(${name}_fuzzer PRIVATE _GLIBCXX_ASSERTIONS)
  target_include_directories(${name}_fuzzer PRIVATE "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(${name}_fuzzer PRIVATE compart::control)
  set_target_properties(${name}_fuzzer PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY "${fuzzers}")
  add_dependencies(fuzzers ${name}_fuzzer)
endfunction()

add_fuzzer(elf_files)
add_fuzzer(control_requests)
add_fuzzer(helper_replies)

# Small, so that most mutations hit something that is read.
foreach(kind IN ITEMS wrapped unwrapped)
  add_library(${kind}_seed SHARED seed_object.cpp)
  target_compile_definitions(${kind}_seed PRIVATE IS_WRAPPED=$<STREQUAL:${kind},wrapped>)
  target_compile_options(${kind}_seed PRIVATE -g0 -fno-asynchronous-unwind-tables -fno-exceptions)
  target_link_libraries(${kind}_seed PRIVATE compart::compart)
  target_link_options(${kind}_seed PRIVATE -nostdlib
    LINKER:--as-needed,--gc-sections,-z,max-page-size=16,-z,common-page-size=16,-z,noseparate-code)
  add_dependencies(fuzzers ${kind}_seed)
endforeach()

add_subdirectory(helper_replies)
