add_executable(round_trip round_trip.cpp)
target_link_libraries(round_trip PRIVATE compart::zlib compart::zstd)

add_library(greeter SHARED greeter/greeter.c)
add_executable(stray_read stray_read.cpp)
compart_link_wrapped(stray_read PRIVATE greeter)
