# What a user of the last release has built.
cmake_minimum_required(VERSION 3.21)
project(consumer C CXX)
find_package(compart REQUIRED COMPONENTS zlib control)

add_executable(app app.cpp)
target_link_libraries(app PRIVATE compart::zlib compart::control)

add_library(greeter SHARED "${GREETER}/greeter.c")
add_executable(greeted "${GREETER}/../../tests/unmodified/greeted.c")
target_link_libraries(greeted PRIVATE greeter)
compart_add_preload(greeter_preload HEADERS "${GREETER}/greeter.hpp")

# The same code, in a library of a program that has no note itself.
add_library(app_code SHARED app.cpp)
target_link_libraries(app_code PRIVATE compart::zlib compart::control)
file(CONFIGURE OUTPUT nothing.c CONTENT "\n")
add_executable(app_in_library nothing.c)
target_link_libraries(app_in_library PRIVATE app_code)
