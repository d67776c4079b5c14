include(CMakePackageConfigHelpers)

install(DIRECTORY include/compart wrappers/compart TYPE INCLUDE)

set(package_dir "${CMAKE_INSTALL_DATADIR}/cmake/compart")
configure_package_config_file(cmake/compart-config.cmake.in compart-config.cmake
  INSTALL_DESTINATION "${package_dir}" PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBEXECDIR)
write_basic_package_version_file(compart-config-version.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES cmake/compart-targets.cmake "${PROJECT_BINARY_DIR}/compart-config.cmake"
              "${PROJECT_BINARY_DIR}/compart-config-version.cmake" DESTINATION "${package_dir}")

set(pc_dir "${CMAKE_INSTALL_DATADIR}/pkgconfig")
file(RELATIVE_PATH pc_to_prefix "/${pc_dir}" "/")
configure_file(cmake/compart.pc.in compart.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/compart.pc" DESTINATION "${pc_dir}")

function(install_wrapper_pc wrapper package library)
  configure_file(cmake/wrapper.pc.in compart-${wrapper}.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/compart-${wrapper}.pc" DESTINATION "${pc_dir}")
endfunction()
install_wrapper_pc(zlib zlib z)
install_wrapper_pc(zstd libzstd zstd)
install_wrapper_pc(minizip "compart-zlib, minizip" minizip)
install_wrapper_pc(png "compart-zlib, libpng16" png16)
install_wrapper_pc(expat expat expat)
install_wrapper_pc(stb_image stb stb)
install_wrapper_pc(jpeg libjpeg jpeg)
install_wrapper_pc(webp libwebp webp)
install_wrapper_pc(lzma liblzma lzma)
install_wrapper_pc(brotli "libbrotlienc, libbrotlidec" "brotlienc,-lbrotlidec")
install_wrapper_pc(openssl libcrypto crypto)
install_wrapper_pc(control "libsodium, nlohmann_json" sodium)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The compart project")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libboost-dev, libfmt-dev (>= 9), libunwind-dev")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libsodium-dev, nlohmann-json3-dev, zlib1g-dev")
# dpkg would remove an earlier release's helpers with the rest of it.
foreach(script IN ITEMS preinst postinst postrm)
  configure_file(cmake/debian/${script}.in debian/${script} @ONLY)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA "${PROJECT_BINARY_DIR}/debian/${script}")
endforeach()
# A project that embeds compart has its own packaging.
if(PROJECT_IS_TOP_LEVEL)
  include(CPack)
endif()
