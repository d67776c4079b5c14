find_package(PkgConfig REQUIRED)
pkg_check_modules(FFI REQUIRED IMPORTED_TARGET libffi)
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(UNWIND_GENERIC REQUIRED IMPORTED_TARGET libunwind-generic)
find_path(ZYDIS_INCLUDE_DIR Zydis/Zydis.h REQUIRED)
find_library(ZYDIS_LIBRARY Zydis REQUIRED)

# The installed programs have to find a library that is not in the system's folders too.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# Names a module compart-NAME.so, and puts it among the helpers.
function(place_plug_in name)
  set_target_properties(compart_${name} PROPERTIES PREFIX "" OUTPUT_NAME compart-${name} CXX_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY "${compart_HELPER_DIR}/${layout_folder}")
  set(helpers ${helpers} compart_${name} PARENT_SCOPE)
endfunction()

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp variants/*.cpp)
add_executable(compart_cli ${cli_sources})
set_target_properties(compart_cli PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# It waits for others, so the time that optimising takes would buy nothing.
target_compile_options(compart_cli PRIVATE -O0)
target_include_directories(compart_cli PRIVATE .)
# The headers bring the gate's assembly with them, and it refers to a runtime that the command does not have.
target_link_options(compart_cli PRIVATE LINKER:--gc-sections)
target_link_libraries(compart_cli PRIVATE CLI11::CLI11 compart::control PkgConfig::SECCOMP)
target_compile_definitions(compart_cli PRIVATE
  "COMPART_VERSION=\"${PROJECT_VERSION}\"" "COMPART_HELPER_DIR=\"${bin_to_helpers}\"")
set_target_properties(compart_cli PROPERTIES OUTPUT_NAME compart RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

# The command writes these from its own definitions.
set(descriptions man:man/man1/compart.1 bash:bash-completion/completions/compart zsh:zsh/vendor-completions/_compart
  fish:fish/vendor_completions.d/compart.fish)
foreach(description IN LISTS descriptions)
  string(REGEX MATCH "(.+):((.+)/.+)" unused "${description}")
  set(file "${PROJECT_BINARY_DIR}/share/${CMAKE_MATCH_2}")
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/share/${CMAKE_MATCH_3}")
  add_custom_command(TARGET compart_cli POST_BUILD COMMAND compart_cli describe-itself ${CMAKE_MATCH_1} > "${file}")
  if(COMPART_INSTALL)
    install(FILES "${file}" DESTINATION "${CMAKE_INSTALL_DATADIR}/${CMAKE_MATCH_3}" COMPONENT programs)
  endif()
endforeach()

add_executable(compart_probe probe/probe.cpp)
target_link_libraries(compart_probe PRIVATE compart::zlib)
# Its timings have to mean something in any build type.
target_compile_options(compart_probe PRIVATE -O2)
set_target_properties(compart_probe PROPERTIES
  OUTPUT_NAME compart-probe RUNTIME_OUTPUT_DIRECTORY "${compart_HELPER_DIR}/${layout_folder}")
set(helpers compart_probe compart_host compart_sealed)

add_library(compart_host_code OBJECT
  host/backtrace.cpp host/calls.cpp host/checking.cpp host/imports.cpp host/library_services.cpp
  host/sanitizers.cpp host/services.cpp host/signals.cpp host/start.cpp host/threads.cpp host/worker.cpp)
target_compile_features(compart_host_code PRIVATE cxx_std_20)
target_include_directories(compart_host_code PRIVATE . ${compart_INCLUDE_DIRS})
target_link_libraries(compart_host_code PUBLIC PkgConfig::FFI)
set_target_properties(compart_host_code PROPERTIES POSITION_INDEPENDENT_CODE ON)
# It leaves calls by longjmp from any stack, and a variant brings its own sanitizer.
target_compile_options(compart_host_code PUBLIC -O2 -U_FORTIFY_SOURCE -fno-sanitize=all -ftls-model=initial-exec)
target_link_options(compart_host_code PUBLIC -fno-sanitize=all LINKER:--as-needed,--gc-sections,-z,now)

add_executable(compart_host host/main.cpp)
target_link_libraries(compart_host PRIVATE compart_host_code)
target_link_options(compart_host PRIVATE -pie LINKER:--export-dynamic-symbol=pthread_create)
set_target_properties(compart_host PROPERTIES OUTPUT_NAME compart-host POSITION_INDEPENDENT_CODE ON
  RUNTIME_OUTPUT_DIRECTORY "${compart_HELPER_DIR}/${layout_folder}")

# The same, to be preloaded into a program that has a sanitizer's runtime.
add_library(compart_hosted MODULE)
target_link_libraries(compart_hosted PRIVATE compart_host_code)
place_plug_in(hosted)

# What a sealed compartment runs. Each fresh copy loads it, so it needs no C++ library. libgcc_s is there from
# the start, since glibc could not open it later for pthread_exit or backtrace.
add_executable(compart_sealed guest/main.cpp host/backtrace.cpp host/imports.cpp host/library_services.cpp)
target_compile_features(compart_sealed PRIVATE cxx_std_20)
target_include_directories(compart_sealed PRIVATE . ${compart_INCLUDE_DIRS})
target_compile_options(compart_sealed PRIVATE -O2 -fno-sanitize=all -fno-exceptions)
target_link_options(compart_sealed PRIVATE -pie -fno-sanitize=all LINKER:--as-needed,--gc-sections,-z,now)
set_target_properties(compart_sealed PROPERTIES OUTPUT_NAME compart-sealed POSITION_INDEPENDENT_CODE ON UNITY_BUILD ON
  RUNTIME_OUTPUT_DIRECTORY "${compart_HELPER_DIR}/${layout_folder}")

file(GLOB remote_sources CONFIGURE_DEPENDS helper/*.cpp lockstep/*.cpp sealed/*.cpp)
add_library(compart_remote MODULE ${remote_sources} redirect/edited_module.cpp)
target_include_directories(compart_remote PRIVATE .)
target_compile_definitions(compart_remote PRIVATE COMPART_DETAIL_MAY_ISOLATE)
target_link_libraries(compart_remote PRIVATE compart::compart PkgConfig::SECCOMP)
# With the other model a thread's first call would use malloc, perhaps in a signal handler.
target_compile_options(compart_remote PRIVATE -O2 -ftls-model=initial-exec)
set_target_properties(compart_remote PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 32)
place_plug_in(remote)

file(GLOB redirect_sources CONFIGURE_DEPENDS redirect/*.cpp redirect/x86_64/*.cpp)
add_library(compart_redirect MODULE ${redirect_sources})
# It unwinds other threads, and the runtime's headers ask libunwind for the caller's alone.
set_source_files_properties(redirect/x86_64/unwinder.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(compart_redirect PRIVATE .)
target_include_directories(compart_redirect SYSTEM PRIVATE "${ZYDIS_INCLUDE_DIR}")
target_link_libraries(compart_redirect PRIVATE compart::compart PkgConfig::UNWIND_GENERIC "${ZYDIS_LIBRARY}")
set_target_properties(compart_redirect PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
place_plug_in(redirect)

include(preload/preload.cmake)

add_library(compart_control MODULE control/plugin.cpp)
target_link_libraries(compart_control PRIVATE compart::control)
target_compile_options(compart_control PRIVATE -O1)
place_plug_in(control)

add_library(compart_wiping MODULE preload/wiping.c)
target_compile_options(compart_wiping PRIVATE -D_GNU_SOURCE -O2 -fno-builtin -fno-sanitize=all)
target_link_options(compart_wiping PRIVATE -fno-sanitize=all LINKER:-z,now)
place_plug_in(wiping)

pkg_check_modules(PYTHON QUIET IMPORTED_TARGET python3-embed)
# Debian 13's pkg-config file for it has a wrong folder.
find_path(PYBIND11_INCLUDE_DIR pybind11/embed.h)
if(PYTHON_FOUND AND PYBIND11_INCLUDE_DIR)
  add_library(compart_python MODULE
    python/buffers.cpp python/interpreter.cpp python/patched_call.cpp python/plugin.cpp python/values.cpp)
  pkg_get_variable(python_home python3-embed prefix)
  target_compile_definitions(compart_python PRIVATE "COMPART_PYTHON_HOME=\"${python_home}\"")
  target_include_directories(compart_python SYSTEM PRIVATE ${PYTHON_INCLUDE_DIRS} "${PYBIND11_INCLUDE_DIR}")
  target_link_libraries(compart_python PRIVATE compart::compart PkgConfig::PYTHON)
  set_target_properties(compart_python PROPERTIES UNITY_BUILD ON)
  place_plug_in(python)
else()
  message(WARNING "Python patches are left out. On Debian they need: python3-dev pybind11-dev")
endif()

# Debian keeps each LLVM in a folder of its own. The newest comes first.
file(GLOB llvm_folders /usr/lib/llvm-*)
list(SORT llvm_folders COMPARE NATURAL ORDER DESCENDING)
find_path(LIBCLANG_INCLUDE_DIR clang-c/Index.h PATHS ${llvm_folders} PATH_SUFFIXES include)
find_library(LIBCLANG_LIBRARY clang HINTS "${LIBCLANG_INCLUDE_DIR}/../lib")
if(LIBCLANG_INCLUDE_DIR AND LIBCLANG_LIBRARY)
  file(GLOB drafting_sources CONFIGURE_DEPENDS wrap/*.cpp)
  list(FILTER drafting_sources EXCLUDE REGEX "/(library|main)\\.cpp$")
  set(finding_sources wrap/library.cpp cli/gates.cpp cli/library_search.cpp cli/linked_modules.cpp cli/loader_cache.cpp
    cli/module_file.cpp cli/module_symbols.cpp cli/output_file.cpp)
  add_executable(compart_wrap wrap/main.cpp ${drafting_sources} ${finding_sources})
  set_source_files_properties(${drafting_sources} PROPERTIES UNITY_GROUP drafting)
  set_source_files_properties(${finding_sources} PROPERTIES UNITY_GROUP finding)
  target_compile_options(compart_wrap PRIVATE -O0)
  target_include_directories(compart_wrap PRIVATE .)
  target_include_directories(compart_wrap SYSTEM PRIVATE "${LIBCLANG_INCLUDE_DIR}")
  target_link_options(compart_wrap PRIVATE LINKER:--gc-sections)
  target_link_libraries(compart_wrap PRIVATE CLI11::CLI11 compart::compart "${LIBCLANG_LIBRARY}")
  set_target_properties(compart_wrap PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
    OUTPUT_NAME compart-wrap RUNTIME_OUTPUT_DIRECTORY "${compart_HELPER_DIR}/${layout_folder}")
  set(drafter compart_wrap)
  list(APPEND helpers compart_wrap)
else()
  message(WARNING "compart wrap is left out. On Debian it needs: libclang-16-dev")
endif()

pkg_check_modules(DW QUIET IMPORTED_TARGET libdw libelf)
if(DW_FOUND)
  file(GLOB diff_sources CONFIGURE_DEPENDS diff/*.cpp diff/x86_64/*.cpp)
  add_executable(compart_diff ${diff_sources} cli/output_file.cpp)
  # Its time on a large library has to be short in any build type, and that of reading the options is.
  target_compile_options(compart_diff PRIVATE -O1)
  set_source_files_properties(diff/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)
  target_include_directories(compart_diff PRIVATE .)
  target_include_directories(compart_diff SYSTEM PRIVATE "${ZYDIS_INCLUDE_DIR}")
  target_link_options(compart_diff PRIVATE LINKER:--gc-sections)
  target_link_libraries(compart_diff PRIVATE CLI11::CLI11 compart::compart PkgConfig::DW "${ZYDIS_LIBRARY}")
  set_target_properties(compart_diff PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
    CXX_VISIBILITY_PRESET hidden OUTPUT_NAME compart-diff RUNTIME_OUTPUT_DIRECTORY "${compart_HELPER_DIR}/${layout_folder}")
  set(differ compart_diff)
  list(APPEND helpers compart_diff)
else()
  message(WARNING "compart diff is left out. On Debian it needs: libdw-dev")
endif()

foreach(helper IN ITEMS compart_host compart_hosted compart_sealed compart_wiping ${drafter} ${differ})
  target_sources(${helper} PRIVATE layout_note.c)
  target_include_directories(${helper} PRIVATE ${compart_INCLUDE_DIRS})
endforeach()

set_property(TARGET compart_cli ${helpers} APPEND PROPERTY COMPILE_DEFINITIONS COMPART_DETAIL_IS_HELPER)
add_dependencies(compart_cli ${helpers})
if(COMPART_INSTALL)
  install(TARGETS compart_cli COMPONENT programs)
  install(TARGETS ${helpers} DESTINATION "${CMAKE_INSTALL_LIBEXECDIR}/compart/${layout_folder}" COMPONENT programs)
endif()
