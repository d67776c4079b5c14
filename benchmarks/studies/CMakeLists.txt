add_executable(zipper zipper.cpp)
target_link_libraries(zipper PRIVATE compart::minizip)
add_executable(plain_zipper zipper.cpp)
target_compile_definitions(plain_zipper PRIVATE PLAIN)
target_link_libraries(plain_zipper PRIVATE compart::compart "${COMPART_minizip_LIBRARY}")

add_executable(scaling scaling.cpp)
target_link_libraries(scaling PRIVATE compart::zlib)
foreach(program IN ITEMS zipper plain_zipper scaling)
  target_include_directories(${program} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
endforeach()

compart_add_patch(counted_sends SOURCES counted_sends.cpp)

# The example server with no wrappers.
set(server "${PROJECT_SOURCE_DIR}/examples/server")
file(READ "${server}/server.cpp" source)
string(REPLACE "<compart/zlib.hpp>" "<zlib.h>" source "${source}")
string(REPLACE "heartbeat.hpp" "heartbeat.h" source "${source}")
file(GENERATE OUTPUT unwrapped_server.cpp CONTENT "${source}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${server}/server.cpp")
foreach(program IN ITEMS plain_server asan_server)
  add_executable(${program} "${CMAKE_CURRENT_BINARY_DIR}/unwrapped_server.cpp" "${server}/http.cpp" "${server}/heartbeat.c"
    "${server}/quote.cpp")
  target_include_directories(${program} PRIVATE "${server}")
  target_link_libraries(${program} PRIVATE compart::control "${COMPART_zlib_LIBRARY}")
endforeach()
# clang-tidy sees these sources in the example.
set_target_properties(plain_server asan_server PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(asan_server PRIVATE -fsanitize=address -w)
target_link_options(asan_server PRIVATE -fsanitize=address)

if(NOT TARGET hardened)
  add_subdirectory("${PROJECT_SOURCE_DIR}/tests/hardening" "${PROJECT_BINARY_DIR}/tests/hardening")
endif()
