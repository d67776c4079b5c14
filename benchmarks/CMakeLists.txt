find_package(benchmark REQUIRED)

add_executable(compart_benchmarks main.cpp gate.cpp heap.cpp streams.cpp compiling.cpp recovery.cpp threads.cpp)
compart_link_wrapped(compart_benchmarks PRIVATE faulty)
target_link_libraries(compart_benchmarks PRIVATE compart::zlib compart::zstd benchmark::benchmark)
target_include_directories(compart_benchmarks PRIVATE "${PROJECT_SOURCE_DIR}/tests")
target_compile_definitions(compart_benchmarks PRIVATE
  "SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"" "COMPILER=\"${CMAKE_CXX_COMPILER}\"")
