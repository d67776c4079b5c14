find_package(benchmark REQUIRED)

add_executable(compart_benchmarks main.cpp gate.cpp heap.cpp helpers.cpp sealed.cpp streams.cpp compiling.cpp recovery.cpp repairs.cpp threads.cpp
  ../src/cli/subprocess.cpp)
compart_add_patch(pass_through SOURCES pass_through.cpp LIBRARIES compart::zlib)
compart_link_wrapped(compart_benchmarks PRIVATE faulty)
target_link_libraries(compart_benchmarks PRIVATE compart::zlib compart::zstd compart::control benchmark::benchmark)
target_include_directories(compart_benchmarks PRIVATE "${PROJECT_SOURCE_DIR}/tests" "${PROJECT_SOURCE_DIR}/src")
target_compile_definitions(compart_benchmarks PRIVATE
  "SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"" "BUILD_DIR=\"${PROJECT_BINARY_DIR}\"" "COMPILER=\"${CMAKE_CXX_COMPILER}\"")

add_subdirectory(studies)

# The study builds the third of these, from zlib's source.
add_library(workload OBJECT peers/workload.c)
add_executable(plain_peer peers/native.c)
target_link_libraries(plain_peer PRIVATE workload "${COMPART_zlib_LIBRARY}")
add_executable(wrapped_peer peers/native.c peers/wrapped.cpp)
target_link_libraries(wrapped_peer PRIVATE workload compart::zlib)

add_executable(decode_picture decode.c)
target_compile_definitions(decode_picture PRIVATE _GNU_SOURCE)
target_link_libraries(decode_picture PRIVATE "${COMPART_jpeg_LIBRARY}" "${COMPART_webp_LIBRARY}")
