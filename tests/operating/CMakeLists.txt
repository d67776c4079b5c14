add_executable(service service.c)
target_link_libraries(service PRIVATE "${COMPART_zlib_LIBRARY}")

compart_add_patch(bad SOURCES bad.cpp LIBRARIES compart::zlib)
compart_add_patch(good SOURCES good.cpp LIBRARIES compart::zlib)
foreach(patch IN ITEMS bad good)
  target_compile_options(${patch} PRIVATE -O0)
endforeach()
