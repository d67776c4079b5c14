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

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(PYTHON QUIET IMPORTED_TARGET python3-embed pybind11)
endif()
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
  message(WARNING "Python patches are left out. On Debian they need: pkg-config python3-dev pybind11-dev")
endif()

add_dependencies(compart_cli ${helpers})
if(COMPART_INSTALL)
  install(TARGETS compart_cli COMPONENT programs)
  install(TARGETS ${helpers}  DESTINATION "${CMAKE_INSTALL_LIBEXECDIR}/compart" COMPONENT programs)
endif()
