add_executable(compart_cli cli/main.cpp cli/doctor.cpp cli/remote.cpp cli/signing.cpp cli/subprocess.cpp)
target_link_libraries(compart_cli PRIVATE CLI11::CLI11 compart::control)
target_compile_definitions(compart_cli PRIVATE
  "COMPART_VERSION=\"${PROJECT_VERSION}\"" "COMPART_HELPER_DIR=\"${bin_to_helpers}\"")
set_target_properties(compart_cli PROPERTIES OUTPUT_NAME compart RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

add_executable(compart_probe probe/probe.cpp)
target_link_libraries(compart_probe PRIVATE compart::zlib)
# Its timings have to mean something in any build type.
target_compile_options(compart_probe PRIVATE -O2)
set_target_properties(compart_probe PROPERTIES
  OUTPUT_NAME compart-probe RUNTIME_OUTPUT_DIRECTORY "${compart_HELPER_DIR}")
set(helpers compart_probe)

find_package(PkgConfig REQUIRED)
pkg_check_modules(FFI REQUIRED IMPORTED_TARGET libffi)
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)

add_executable(compart_host host/calls.cpp host/main.cpp host/services.cpp host/signals.cpp host/worker.cpp)
target_compile_features(compart_host PRIVATE cxx_std_20)
target_include_directories(compart_host PRIVATE . ${compart_INCLUDE_DIRS})
target_link_libraries(compart_host PRIVATE PkgConfig::FFI)
# It leaves calls by longjmp from any stack, and a sanitizer's runtime would need what its policy forbids.
target_compile_options(compart_host PRIVATE -O2 -U_FORTIFY_SOURCE -fno-sanitize=all)
target_link_options(compart_host PRIVATE -fno-sanitize=all LINKER:--as-needed,--gc-sections,-z,now,--export-dynamic-symbol=pthread_create)
set_target_properties(compart_host PROPERTIES OUTPUT_NAME compart-host POSITION_INDEPENDENT_CODE ON
  RUNTIME_OUTPUT_DIRECTORY "${compart_HELPER_DIR}")
target_link_options(compart_host PRIVATE -pie)

file(GLOB remote_sources CONFIGURE_DEPENDS remote/*.cpp)
add_library(compart_remote MODULE ${remote_sources})
target_include_directories(compart_remote PRIVATE .)
target_link_libraries(compart_remote PRIVATE compart::compart PkgConfig::SECCOMP)
target_compile_options(compart_remote PRIVATE -O2)
set_target_properties(compart_remote PROPERTIES PREFIX "" OUTPUT_NAME compart-remote UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8
  CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY "${compart_HELPER_DIR}")
list(APPEND helpers compart_host compart_remote)

pkg_check_modules(PYTHON QUIET IMPORTED_TARGET python3-embed pybind11)
if(PYTHON_FOUND)
  add_library(compart_python MODULE
    python/buffers.cpp python/interpreter.cpp python/patched_call.cpp python/plugin.cpp python/values.cpp)
  pkg_get_variable(python_home python3-embed prefix)
  target_compile_definitions(compart_python PRIVATE "COMPART_PYTHON_HOME=\"${python_home}\"")
  target_include_directories(compart_python SYSTEM PRIVATE ${PYTHON_INCLUDE_DIRS})
  target_link_libraries(compart_python PRIVATE compart::compart PkgConfig::PYTHON)
  set_target_properties(compart_python PROPERTIES PREFIX "" OUTPUT_NAME compart-python UNITY_BUILD ON
    CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY "${compart_HELPER_DIR}")
  list(APPEND helpers compart_python)
else()
  message(WARNING "Python patches are left out. On Debian they need: python3-dev pybind11-dev")
endif()

add_dependencies(compart_cli ${helpers})
if(COMPART_INSTALL)
  install(TARGETS compart_cli COMPONENT programs)
  install(TARGETS ${helpers}  DESTINATION "${CMAKE_INSTALL_LIBEXECDIR}/compart" COMPONENT programs)
endif()
