# CPack reads this, and would otherwise look for dpkg-shlibdeps.
set(SHLIBDEPS_EXECUTABLE "${CMAKE_CURRENT_LIST_DIR}/shlibdeps")
