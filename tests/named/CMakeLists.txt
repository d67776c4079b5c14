# Libraries with no wrapper, or half of one, and the programs that use them.

# With each compiler, and the code in the segment that has the symbols, as older linkers put it.
function(add_awkward_program name command)
  find_program(COMPART_TEST_${name} NAMES ${command})
  if(NOT COMPART_TEST_${name})
    return()
  endif()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  set(compile "${COMPART_TEST_${name}}" -std=c++20 -O2 -g1 -D_FORTIFY_SOURCE=2 -Wl,-z,noseparate-code ${ARGN})
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(OUTPUT "${folder}/user" WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    DEPENDS awkward.cpp awkward.hpp awkward_user.cpp
    COMMAND ${compile} -shared -fPIC -Wl,-soname,libawkward.so.1 awkward.cpp -o "${folder}/libawkward.so.1"
    COMMAND ${compile} awkward_user.cpp "${folder}/libawkward.so.1" "-Wl,-rpath,${folder}" -o "${folder}/user")
  add_custom_target(awkward_with_${name} ALL DEPENDS "${folder}/user")
endfunction()
add_awkward_program(gcc g++ -Wl,-z,lazy)
foreach(version RANGE 16 30)
  list(APPEND clangs clang++-${version})
endforeach()
add_awkward_program(clang "${clangs}" -Wl,-z,now,-Bsymbolic-functions -fno-plt -fno-semantic-interposition)

# Here they get the warnings and clang-tidy.
add_library(awkward OBJECT awkward.cpp awkward_user.cpp)
target_compile_features(awkward PRIVATE cxx_std_20)
target_compile_options(awkward PRIVATE -O0)

add_library(observer MODULE observer.cpp)
target_link_libraries(observer PRIVATE compart::compart)

pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)
add_executable(without_writable_code without_writable_code.c)
target_link_libraries(without_writable_code PRIVATE PkgConfig::SECCOMP)

find_package(LibXml2 QUIET)
if(LibXml2_FOUND)
  add_executable(own_error_handler own_error_handler.c)
  target_link_libraries(own_error_handler PRIVATE LibXml2::LibXml2)
endif()

function(add_versioned_library target name source)
  add_library(${target} SHARED ${source}.c)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION 1)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${source}.map")
endfunction()
add_versioned_library(prying prying prying)
add_versioned_library(prying_in_wheel prying-0123abcd prying)
add_versioned_library(partial partial partial)

add_library(prying_plugin MODULE prying_plugin.c)
target_link_libraries(prying_plugin PRIVATE prying)

foreach(program IN ITEMS pried pried_without_pie pried_and_gating pried_later)
  add_executable(${program} pried.cpp)
  target_link_libraries(${program} PRIVATE compart::compart)
  target_compile_options(${program} PRIVATE -O0)
  if(NOT program STREQUAL pried_later)
    target_compile_definitions(${program} PRIVATE IMPORTS)
    target_link_libraries(${program} PRIVATE prying)
  endif()
endforeach()
target_compile_definitions(pried_and_gating PRIVATE NAMES_LIBRARY)
target_compile_options(pried_without_pie PRIVATE -fno-pie)
target_link_options(pried_without_pie PRIVATE -no-pie)
# clang-tidy sees the source in pried_and_gating.
set_target_properties(pried pried_without_pie pried_later PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_library(nesting SHARED nesting.c)
target_compile_options(nesting PRIVATE -O1 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
target_link_libraries(nesting PRIVATE "${COMPART_png_LIBRARY}" "${COMPART_zlib_LIBRARY}")
add_executable(nesting_user nesting_user.cpp)
target_link_libraries(nesting_user PRIVATE nesting compart::compart)

add_executable(partial_user partial_user.cpp)
target_link_libraries(partial_user PRIVATE partial compart::compart)
compart_add_preload(partial_preload HEADERS partial.hpp)
compart_add_preload(own_heap_preload HEADERS partial.hpp)
target_compile_definitions(own_heap_preload PRIVATE KEEPS_OWN_HEAP)
foreach(target IN ITEMS observer nesting_user partial_user partial_preload own_heap_preload)
  target_compile_options(${target} PRIVATE -O0)
endforeach()
