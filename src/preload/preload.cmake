# The library that compart run preloads. Every process under that pays for its start.

foreach(wrapper IN ITEMS zlib zstd minizip png expat stb_image jpeg webp lzma brotli)
  if(compart_${wrapper}_FOUND)
    list(APPEND preloaded_headers compart/${wrapper}.hpp)
    list(APPEND preloaded_targets compart::${wrapper})
    string(APPEND deferred_areas
      "  .deferred.${wrapper} : { . += 512; *(.data.rel.ro*._ZN7compart5words*library_${wrapper}*) . += 512; }\n")
  endif()
endforeach()
compart_add_preload(compart_preload HEADERS ${preloaded_headers} LIBRARIES ${preloaded_targets})
target_sources(compart_preload PRIVATE preload/ceil.cpp preload/children.cpp preload/gates.cpp preload/notice.cpp
  preload/openssl.cpp preload/start.cpp preload/users.cpp)
set_target_properties(compart_preload PROPERTIES UNITY_BUILD ON)
# Most programs have no C++ library, and loading the whole of one would take a megabyte of each. A fixed separator
# keeps fmt from bringing its locales, and from fmt 11.1 on FMT_USE_LOCALE does.
target_compile_options(compart_preload PRIVATE -O2 -ffunction-sections -fdata-sections -fno-sanitize=all)
target_compile_definitions(compart_preload PRIVATE FMT_HEADER_ONLY FMT_USE_LOCALE=0 "FMT_STATIC_THOUSANDS_SEPARATOR=','")
target_link_options(compart_preload PRIVATE -fno-sanitize=all -static-libstdc++ LINKER:--as-needed,--gc-sections,--exclude-libs,ALL)

# A linker may know this option before the loader does.
include(CheckSourceRuns)
set(CMAKE_REQUIRED_LINK_OPTIONS -pie LINKER:--fatal-warnings,-z,pack-relative-relocs)
check_source_runs(C "static int zero, *volatile place = &zero; int main(void) { return *place; }" COMPART_PACKS_RELOCATIONS)
unset(CMAKE_REQUIRED_LINK_OPTIONS)
if(COMPART_PACKS_RELOCATIONS)
  target_link_options(compart_preload PRIVATE LINKER:-z,pack-relative-relocs)
endif()

# Other linkers would leave sections of these names writable.
separate_arguments(linker_flags UNIX_COMMAND "${CMAKE_CXX_FLAGS} ${CMAKE_MODULE_LINKER_FLAGS}")
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" ${linker_flags} -Wl,--version OUTPUT_VARIABLE linker ERROR_QUIET)
if(COMPART_PACKS_RELOCATIONS AND linker MATCHES "^GNU ld")
  file(CONFIGURE OUTPUT deferred.ld @ONLY CONTENT "SECTIONS {
  .declarations : { *(.data.rel.ro*._ZN7compart5words*15compart_libraryE) }
@deferred_areas@} INSERT AFTER .data.rel.ro;\n")
  add_executable(compart_deferring preload/deferring.cpp)
  target_link_libraries(compart_deferring PRIVATE compart::compart)
  target_compile_options(compart_deferring PRIVATE -O0)
  target_link_options(compart_deferring PRIVATE LINKER:--gc-sections)
  target_compile_definitions(compart_preload PRIVATE COMPART_DETAIL_DEFERS_RELOCATIONS)
  target_link_options(compart_preload PRIVATE "SHELL:-T \"${CMAKE_CURRENT_BINARY_DIR}/deferred.ld\"")
  add_custom_command(TARGET compart_preload POST_BUILD COMMAND compart_deferring $<TARGET_FILE:compart_preload>)
else()
  message(STATUS "compart run will add a millisecond to each process. GNU ld 2.38 and glibc 2.36 avoid that.")
endif()
place_plug_in(preload)
