add_executable(round_trip round_trip.cpp)
target_link_libraries(round_trip PRIVATE compart::zlib compart::zstd)

add_library(greeter SHARED greeter/greeter.c)
add_executable(stray_read stray_read.cpp)
compart_link_wrapped(stray_read PRIVATE greeter)

add_library(heartbeat SHARED server/heartbeat.c)
add_library(server_code OBJECT server/server.cpp server/http.cpp)
target_link_libraries(server_code PUBLIC compart::zlib compart::control)
# The other two are for compart diff.
foreach(build IN ITEMS server server_checked server_fixed)
  add_executable(${build} server/quote.cpp)
  target_compile_options(${build} PRIVATE -g)
  target_link_options(${build} PRIVATE LINKER:--build-id)
  target_link_libraries(${build} PRIVATE server_code)
  compart_link_wrapped(${build} PRIVATE heartbeat)
endforeach()
target_compile_options(server_checked PRIVATE -fsanitize=undefined)
target_link_options(server_checked PRIVATE -fsanitize=undefined)
share_sanitizer_runtime(server_checked)
target_compile_definitions(server_fixed PRIVATE FIXED)
if(COMPART_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # With a sanitizer, gcc finds these in Boost's headers.
  set_source_files_properties(server/http.cpp PROPERTIES COMPILE_OPTIONS "-Wno-maybe-uninitialized;-Wno-tsan")
endif()

compart_add_patch(fix SOURCES repair/fix.cpp LIBRARIES compart::zlib)
add_subdirectory(patches)

never_sanitize(greeter heartbeat fix)

compart_add_patch(best_speed SOURCES nginx/best_speed.cpp LIBRARIES compart::zlib)
find_program(COMPART_NGINX nginx PATHS /usr/sbin)
if(COMPART_NGINX)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${COMPART_NGINX}")
  execute_process(COMMAND "${CMAKE_READELF}" --notes "${COMPART_NGINX}" OUTPUT_VARIABLE notes)
  string(REGEX MATCH "Build ID: ([0-9a-f]+)" notes "${notes}")
  compart_add_patch(no_dates SOURCES nginx/no_dates.cpp)
  target_compile_definitions(no_dates PRIVATE "NGINX_BUILD_ID=\"${CMAKE_MATCH_1}\"")
endif()

add_executable(decode images/decode.cpp)
target_link_libraries(decode PRIVATE compart::stb_image)

find_package(SQLite3 REQUIRED)
add_executable(notes sqlite/notes.c)
target_link_libraries(notes PRIVATE SQLite::SQLite3)
compart_add_preload(sqlite_preload HEADERS sqlite/sqlite.hpp LIBRARIES SQLite::SQLite3)
