include(GNUInstallDirs)

# The build tree has the layout of an installation, so the programs find each other in the same way.
set(helper_dir "${CMAKE_INSTALL_LIBEXECDIR}/compart")
file(RELATIVE_PATH bin_to_helpers "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBEXECDIR}/compart")

add_executable(compart_cli cli/main.cpp cli/doctor.cpp cli/subprocess.cpp)
target_compile_features(compart_cli PRIVATE cxx_std_20)
target_link_libraries(compart_cli PRIVATE CLI11::CLI11 fmt::fmt)
target_compile_definitions(compart_cli PRIVATE
  "COMPART_VERSION=\"${PROJECT_VERSION}\"" "COMPART_HELPER_DIR=\"${bin_to_helpers}\"")
set_target_properties(compart_cli PROPERTIES OUTPUT_NAME compart RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

add_executable(compart_probe probe/probe.cpp)
target_link_libraries(compart_probe PRIVATE compart::zlib)
# Its timings have to mean something in any build type.
target_compile_options(compart_probe PRIVATE -O2)
set_target_properties(compart_probe PROPERTIES
  OUTPUT_NAME compart-probe RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/${bin_to_helpers}")
add_dependencies(compart_cli compart_probe)

if(COMPART_INSTALL)
  install(TARGETS compart_cli COMPONENT programs)
  install(TARGETS compart_probe DESTINATION "${helper_dir}" COMPONENT programs)
endif()
