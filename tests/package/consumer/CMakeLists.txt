cmake_minimum_required(VERSION 3.21)
project(consumer CXX)

if(COMPART_URL)
  include(FetchContent)
  FetchContent_Declare(compart GIT_REPOSITORY "${COMPART_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(compart)
else()
  find_package(compart REQUIRED COMPONENTS zlib zstd control)
endif()

add_executable(app app.cpp)
target_link_libraries(app PRIVATE compart::zlib compart::control)
compart_add_patch(fix SOURCES fix.cpp LIBRARIES compart::zlib)
