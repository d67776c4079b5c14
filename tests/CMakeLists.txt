find_package(Catch2 REQUIRED)
find_package(OpenSSL REQUIRED)

add_library(test_children STATIC support/child.cpp ../src/cli/subprocess.cpp)
target_compile_features(test_children PUBLIC cxx_std_20)
target_include_directories(test_children PUBLIC . ../src)

add_library(test_main OBJECT support/main.cpp)
target_link_libraries(test_main PUBLIC Catch2::Catch2 test_children)
target_compile_options(test_main PRIVATE -O0)
# Catch2 would take SIGSEGV for itself.
target_compile_definitions(test_main PUBLIC CATCH_MAJOR_VERSION=${Catch2_VERSION_MAJOR} CATCH_CONFIG_NO_POSIX_SIGNALS)

add_subdirectory(patches)
add_subdirectory(programs)
add_subdirectory(unmodified)
add_subdirectory(hardening)

file(GLOB test_sources CONFIGURE_DEPENDS
  *.cpp control/*.cpp fault/*.cpp gate/*.cpp heap/*.cpp helper/*.cpp live/*.cpp lock/*.cpp marshal/*.cpp runtime/*.cpp sealed/*.cpp table/*.cpp wrappers/*.cpp)
add_executable(compart_tests ${test_sources})
# Every file that includes a wrapper compiles the gate, so a few large files build much faster.
set_target_properties(compart_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 19)
# With _FORTIFY_SOURCE, longjmp aborts if it seems to go to a frame that is gone.
target_compile_options(compart_tests PRIVATE -O1 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
target_link_libraries(compart_tests PRIVATE test_main test_children compart::zlib compart::zstd
  compart::minizip compart::png compart::expat compart::stb_image compart::openssl compart::control OpenSSL::SSL)
compart_link_wrapped(compart_tests PRIVATE faulty hostile filing tally tuned)
# lock/damage.cpp writes to the table of imports.
target_link_options(compart_tests PRIVATE LINKER:-z,lazy)
# Tests of the wrappers call every function, and each new version of a library deprecates some.
target_compile_options(compart_tests PRIVATE -Wno-deprecated-declarations)
add_library(keeper SHARED helper/keeper.c)
add_library(roaming SHARED sealed/roaming.c)
never_sanitize(keeper roaming)
compart_link_wrapped(compart_tests PRIVATE keeper roaming)
target_compile_definitions(compart_tests PRIVATE
  "SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"" "BUILD_DIR=\"${PROJECT_BINARY_DIR}\"" "C_COMPILER=\"${CMAKE_C_COMPILER}\""
  "ZLIB_INCLUDE_DIR=\"${COMPART_zlib_INCLUDE_DIR}\"" "ZSTD_INCLUDE_DIR=\"${COMPART_zstd_INCLUDE_DIR}\"")

if(COMPART_SANITIZE)
  message(WARNING "Skipped under a sanitizer: the tests that measure memory, crash the application, jump out of a "
                  "signal handler, start other tools or need the C library's own malloc or mprotect, since it has "
                  "its own functions, mappings and handlers. "
                  "Under TSan, all but [table] and [heap].")
  set(left_out "~[memory]~[signals]~[tools]~[preload]~[plain_libc]")
endif()

# Tests labelled pkey need a CPU with protection keys, and those labelled sealed a new kernel too. tests/run emulates
# both if it must.
function(add_suite name filter)
  string(REPLACE "," "${left_out}," filter "${filter}${left_out}")
  if(COMPART_SANITIZE MATCHES thread)
    if(name MATCHES "^(start|sealed|pkey_or_sealed)")
      return()
    endif()
    set(filter "[table]${filter},[heap]${filter}")
  endif()
  add_test(NAME ${name} COMMAND compart_tests --filenames-as-tags "${filter}")
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "COMPART_DETAIL_CHECK_LOCKS=1;${ARGN}")
  if(name MATCHES "^(pkey|sealed)")
    set_tests_properties(${name} PROPERTIES LABELS ${CMAKE_MATCH_1})
  endif()
endfunction()

add_suite(pkey          "~[once]~[mprotect]~[sealed]~[helper]" COMPART_BACKEND=pkey)
add_suite(mprotect      "~[once]~[pkey]~[sealed]~[helper]"     COMPART_BACKEND=mprotect)
add_suite(pkey_read     "[any]"              COMPART_BACKEND=pkey COMPART_ACCESS=read)
add_suite(mprotect_read "[any]"              COMPART_BACKEND=mprotect COMPART_ACCESS=read)
add_suite(pkey_fail     "[any]"              COMPART_BACKEND=pkey COMPART_ON_VIOLATION=fail)
add_suite(mprotect_fail "[any]"              COMPART_BACKEND=mprotect COMPART_ON_VIOLATION=fail)
add_suite(sealed        "~[once]~[pkey]~[mprotect]~[sealed]~[helper]~[in_process]" COMPART_BACKEND=sealed)
add_suite(sealed_own    "[sealed],[also_sealed]" COMPART_BACKEND=sealed)
add_suite(sealed_fail   "[any]~[in_process]" COMPART_BACKEND=sealed COMPART_ON_VIOLATION=fail)
add_suite(process       "~[once]~[pkey]~[mprotect]~[sealed]~[in_process]" COMPART_BACKEND=process)
add_suite(process_fail  "[any]~[in_process]" COMPART_BACKEND=process COMPART_ON_VIOLATION=fail)
# zstd's worker threads make progress at their own pace, so two copies disagree. So do the pixels that libpng and
# stb_image leave uninitialised in their scripts' corrupt images.
set(wrappers zlib_streams zlib_files zstd zstd_experimental minizip png png_allocator_hooks png_chunks png_cut_short
  png_files png_transformations expat stb_image streams expat_scripts minizip_scripts)
list(TRANSFORM wrappers REPLACE ".+" "[#\\0][any]~[in_process]~[timing]")
string(JOIN "," wrappers ${wrappers})
add_suite(strict        "${wrappers}"        COMPART_BACKEND=process COMPART_ON_VIOLATION=fail ${strict_twins})
add_suite(selective     "${wrappers}"        COMPART_BACKEND=mprotect ${selective_twins})
add_suite(none           "[any]"              COMPART_BACKEND=none)
add_suite(start         "[once]"             COMPART_BACKEND=)
# Once more, for the emulated kernels.
add_suite(pkey_or_sealed "[choice]" COMPART_BACKEND=)

set(COMPART_OLD_ZLIB "${PROJECT_BINARY_DIR}/zlib-1.2.11/lib" CACHE PATH "A folder with zlib 1.2.11, for the tests of real flaws")
if(NOT COMPART_SANITIZE MATCHES thread)
  # Not `process`: a helper that dies takes other threads' calls with it, which tests/helper/lifetime.cpp bounds.
  foreach(backend IN ITEMS pkey mprotect sealed)
    add_test(NAME ${backend}_server COMMAND "${PROJECT_SOURCE_DIR}/examples/server/drill" $<TARGET_FILE:server>)
    add_test(NAME ${backend}_repair COMMAND "${PROJECT_SOURCE_DIR}/examples/repair/drill" "${PROJECT_BINARY_DIR}" "${COMPART_OLD_ZLIB}")
    # ASan's memcpy would find the over-read before compart does.
    set_tests_properties(${backend}_server ${backend}_repair PROPERTIES
      ENVIRONMENT "COMPART_BACKEND=${backend};ASAN_OPTIONS=replace_intrin=0" LABELS ${backend} SKIP_RETURN_CODE 77)
  endforeach()
endif()

set(COMPART_IMAGES "" CACHE PATH "A folder with hundreds of PNG and JPEG files")
set(COMPART_PILLOW "" CACHE PATH "A folder that Pillow's wheel was installed into")
# For the tests that only drive other programs. Debian's Python has CPython's own tests.
find_program(COMPART_TEST_PYTHON python3 HINTS /usr/bin REQUIRED)
function(add_driver name backend module)
  add_test(NAME ${name} COMMAND "${COMPART_TEST_PYTHON}" -B -m unittest --verbose ${module} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS ${backend} ENVIRONMENT
    "COMPART_DETAIL_CHECK_LOCKS=1;COMPART_TEST_BACKEND=${backend};COMPART_BUILD=${PROJECT_BINARY_DIR};COMPART_OLD_ZLIB=${COMPART_OLD_ZLIB};COMPART_IMAGES=${COMPART_IMAGES};COMPART_PILLOW=${COMPART_PILLOW};PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts:${CMAKE_CURRENT_SOURCE_DIR}")
endfunction()

if(COMPART_SANITIZE)
  message(WARNING "Skipped under a sanitizer: the tests of compart run and of variants, whose programs have no runtime for one.")
else()
  add_subdirectory(checking)
  add_subdirectory(diffs)
  add_subdirectory(formats)
  add_subdirectory(named)
  add_subdirectory(operating)
  foreach(backend IN ITEMS pkey mprotect)
    add_driver(${backend}_by_name ${backend} named.test_signatures named.test_ways_round named.test_partly_described
      named.test_nesting)
    add_driver(${backend}_real_programs ${backend} named.test_real_programs)
  endforeach()
  foreach(backend IN ITEMS pkey mprotect sealed process)
    add_driver(${backend}_diffs ${backend} diffs.test_gated)
    add_driver(${backend}_formats ${backend} formats.test_cases formats.test_lies formats.test_programs formats.test_words)
    add_driver(${backend}_nginx ${backend} unmodified.test_nginx)
    add_driver(${backend}_operating ${backend} operating.test_status operating.test_conditions)
    add_driver(${backend}_programs ${backend} unmodified.test_programs unmodified.test_workers)
    add_driver(${backend}_surroundings ${backend} unmodified.test_process)
  endforeach()
  add_driver(diffs mprotect diffs.test_fixes diffs.test_refusals diffs.test_running diffs.test_hooks)
  add_test(NAME diffed_server COMMAND "${PROJECT_SOURCE_DIR}/examples/server/diff-drill" "${PROJECT_BINARY_DIR}")
  add_driver(hardening mprotect hardening.test_seeded hardening.test_lockstep hardening.test_server)
  add_driver(operator_tools mprotect operating.test_ps operating.test_outputs operating.test_runbook)
  add_driver(hardened_images mprotect hardening.test_images)
  add_driver(admission mprotect control.test_admission)
  add_driver(none_programs none unmodified.test_programs unmodified.test_process)
  add_driver(run mprotect unmodified.test_run unmodified.test_redirects unmodified.test_system_calls)
  add_driver(gate_option mprotect unmodified.test_gate_option)
  add_driver(doctor mprotect unmodified.test_doctor)
  add_driver(drafting mprotect drafting.test_rules drafting.test_awkward_headers drafting.test_bad_input
    drafting.test_real_headers drafting.test_running drafting.test_scoring)
  add_driver(checking mprotect checking.test_check checking.test_mutants)
  add_driver(picking_layouts mprotect layout.test_picking)
endif()

# For clang-tidy.
add_library(project_sources OBJECT EXCLUDE_FROM_ALL projects/keyed.c projects/portable.cpp outside/leaking.c)
target_compile_definitions(project_sources PRIVATE COMPART_PASS_THROUGH)
target_include_directories(project_sources PRIVATE ${compart_INCLUDE_DIRS})
target_compile_features(project_sources PRIVATE cxx_std_20)

# These compile much and exercise little, so one configuration is enough for them.
option(COMPART_TESTS_THAT_COMPILE "Also test Debian's examples, compile errors, the docs, the layout and the package" ON)
if(COMPART_TESTS_THAT_COMPILE)
  add_subdirectory(debian_examples)
  foreach(script IN ITEMS compile_errors package)
    add_test(NAME ${script} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/${script}/check" "${PROJECT_BINARY_DIR}")
  endforeach()
  add_driver(protect mprotect projects.test_protect projects.test_pinned)
  add_driver(platforms mprotect projects.test_platforms)
  add_driver(tree none tree.test_docs tree.test_layers)
  add_driver(layout none layout.test_structures)
  add_driver(added_to_wrappers none wrappers.test_added)
  set_property(TEST compile_errors package protect platforms tree added_to_wrappers APPEND PROPERTY ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CC=${CMAKE_C_COMPILER}")
endif()
