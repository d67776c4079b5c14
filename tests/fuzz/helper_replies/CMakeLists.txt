find_package(PkgConfig REQUIRED)
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)

# compart-remote.so from the product's sources. Only the linker's options differ: see kernel.cpp.
file(GLOB remote_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/helper/*.cpp" "${PROJECT_SOURCE_DIR}/src/lockstep/*.cpp"
  "${PROJECT_SOURCE_DIR}/src/sealed/*.cpp")
add_library(fuzzed_remote MODULE ${remote_sources} "${PROJECT_SOURCE_DIR}/src/redirect/edited_module.cpp")
set(sanitizers -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
# As one unit, which is the quickest to build, its files see each other's names.
target_compile_options(fuzzed_remote PRIVATE ${sanitizers} -ftls-model=initial-exec -Wno-shadow)
target_compile_definitions(fuzzed_remote PRIVATE _GLIBCXX_ASSERTIONS COMPART_DETAIL_MAY_ISOLATE)
target_include_directories(fuzzed_remote PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(fuzzed_remote PRIVATE compart::compart PkgConfig::SECCOMP)
target_link_options(fuzzed_remote PRIVATE ${sanitizers} LINKER:--wrap=syscall,--wrap=posix_spawn,--wrap=sched_getaffinity)
set_target_properties(fuzzed_remote PROPERTIES PREFIX "" OUTPUT_NAME compart-remote CXX_VISIBILITY_PRESET hidden
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 EXPORT_COMPILE_COMMANDS OFF)

# Not instrumented, so that only the application's side guides the fuzzer.
add_library(hostile_helper OBJECT kernel.cpp mutator.cpp stand_in.cpp)
target_compile_features(hostile_helper PRIVATE cxx_std_20)
target_compile_options(hostile_helper PRIVATE -O1)
target_include_directories(hostile_helper PRIVATE "${PROJECT_SOURCE_DIR}/src" ${compart_INCLUDE_DIRS})

target_link_libraries(helper_replies_fuzzer PRIVATE hostile_helper compart::expat compart::jpeg compart::minizip compart::png
  compart::stb_image)
target_link_options(helper_replies_fuzzer PRIVATE LINKER:--export-dynamic-symbol=__wrap_*)
add_dependencies(helper_replies_fuzzer fuzzed_remote)

foreach(target IN ITEMS fuzzed_remote helper_replies_fuzzer)
  # Optimising would take longer than the short run does, and the numbers that are compared are not in a text.
  target_compile_options(${target} PRIVATE -O0 -fno-sanitize-coverage=trace-cmp,indirect-calls,stack-depth
    -UCOMPART_DETAIL_HELPER_DIR "-DCOMPART_DETAIL_HELPER_DIR=\"${CMAKE_CURRENT_BINARY_DIR}\"")
endforeach()
# The back end looks for this file, though nothing starts it here.
file(TOUCH "${CMAKE_CURRENT_BINARY_DIR}/compart-host")
