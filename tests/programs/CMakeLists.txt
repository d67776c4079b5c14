add_library(linked_library SHARED linked_library.c)
target_compile_options(linked_library PRIVATE -fno-plt)
target_link_libraries(linked_library PRIVATE "${COMPART_zlib_LIBRARY}")
target_link_options(linked_library PRIVATE -Wl,-z,now,-z,relro)

add_library(plain_module MODULE c_caller.c)
target_link_libraries(plain_module PRIVATE "${COMPART_zlib_LIBRARY}")

add_library(plugin MODULE plugin.cpp)
target_compile_definitions(plugin PRIVATE _FILE_OFFSET_BITS=64 ZLIB_CONST)
set_target_properties(plugin PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(plugin PRIVATE compart::zlib)

foreach(program IN ITEMS callers callers_optimised)
  add_executable(${program} earlier_code.cpp c_caller.c callers.cpp)
  target_link_libraries(${program} PRIVATE compart::zlib linked_library test_children)
endforeach()
target_compile_options(callers PRIVATE -O0)
target_compile_options(callers_optimised PRIVATE -O2 -fvisibility=hidden -fno-pie -ffunction-sections -fdata-sections)
target_link_options(callers_optimised PRIVATE -no-pie -Wl,--gc-sections)
include(CheckLinkerFlag)
check_linker_flag(CXX -flto COMPART_LINKER_OPTIMISES)
if(COMPART_LINKER_OPTIMISES)
  target_compile_options(callers_optimised PRIVATE -flto)
  target_link_options(callers_optimised PRIVATE -flto)
else()
  message(WARNING "The test of link-time optimisation is SKIPPED: this compiler's linker cannot do that.")
endif()

add_executable(host host.c)
target_link_libraries(host PRIVATE "${COMPART_zlib_LIBRARY}")

add_library(minimal OBJECT minimal.cpp)
target_link_libraries(minimal PRIVATE compart::zlib)
add_executable(vendored $<TARGET_OBJECTS:minimal> vendored.c)
target_link_libraries(vendored PRIVATE compart::zlib)
set_target_properties(vendored PROPERTIES LINKER_LANGUAGE CXX)
add_executable(unexported $<TARGET_OBJECTS:minimal>)
target_link_libraries(unexported PRIVATE compart::compart)

add_library(vendored_module MODULE vendored.c)
add_library(trainer MODULE trainer.c)
target_link_libraries(trainer PRIVATE "${COMPART_zstd_LIBRARY}")

add_executable(configured configured.cpp)
target_link_libraries(configured PRIVATE compart::compart)

add_executable(scribbled scribbled.cpp)
target_include_directories(scribbled PRIVATE ..)
target_compile_options(scribbled PRIVATE -O1)
# A changed byte in a lazy import's slot jumps anywhere, even to itself. lock/damage.cpp changes a slot whole.
target_link_options(scribbled PRIVATE LINKER:-z,now)
compart_link_wrapped(scribbled PRIVATE faulty)

add_library(cpp_library SHARED cpp_library.cpp)
never_sanitize(cpp_library)
add_executable(all_safe all_safe.cpp all_safe_too.cpp)
target_link_libraries(all_safe PRIVATE test_children)
compart_link_wrapped(all_safe PRIVATE cpp_library)
add_library(all_safe_module MODULE all_safe_too.cpp)
target_link_libraries(all_safe_module PRIVATE compart::compart)

# clang-tidy sees these sources in callers and all_safe.
set_target_properties(callers_optimised all_safe_module PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# A static runtime's operator new would win, and so would its sigaction over a plug-in's.
if(COMPART_SANITIZE)
  share_sanitizer_runtime(all_safe host)
endif()
