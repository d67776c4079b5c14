// The C library repeats a change of user in every thread, and aborts unless it goes the same way in all. A
// program that takes itself to have one thread sets capabilities for that one alone, and not for the control
// server's.

#include <grp.h>

#include <compart/start/start.hpp>

#define COMPART_DETAIL_CHANGE_OF_USER(name, parameters, arguments)                       \
  namespace compart::detail {                                                            \
  namespace {                                                                            \
  constinit checked<void*> next_##name;                                                  \
  /* These functions may be called after vfork, and dlsym may not. */                    \
  [[gnu::constructor]] void find_##name() { next_definition<void>(next_##name, #name); } \
  }                                                                                      \
  }                                                                                      \
  extern "C" [[gnu::visibility("default")]] int name parameters {                        \
    using namespace compart::detail;                                                     \
    const control_paused alike{pause_reason::change_of_user};                            \
    return next_definition<decltype(name)>(next_##name, #name) arguments;                \
  }

COMPART_DETAIL_CHANGE_OF_USER(setuid, (uid_t user) noexcept, (user))
COMPART_DETAIL_CHANGE_OF_USER(setgid, (gid_t group) noexcept, (group))
COMPART_DETAIL_CHANGE_OF_USER(seteuid, (uid_t user) noexcept, (user))
COMPART_DETAIL_CHANGE_OF_USER(setegid, (gid_t group) noexcept, (group))
COMPART_DETAIL_CHANGE_OF_USER(setreuid, (uid_t real, uid_t effective) noexcept, (real, effective))
COMPART_DETAIL_CHANGE_OF_USER(setregid, (gid_t real, gid_t effective) noexcept, (real, effective))
COMPART_DETAIL_CHANGE_OF_USER(setresuid, (uid_t real, uid_t effective, uid_t saved) noexcept,
                              (real, effective, saved))
COMPART_DETAIL_CHANGE_OF_USER(setresgid, (gid_t real, gid_t effective, gid_t saved) noexcept,
                              (real, effective, saved))
COMPART_DETAIL_CHANGE_OF_USER(setgroups, (size_t count, const gid_t* groups) noexcept, (count, groups))
COMPART_DETAIL_CHANGE_OF_USER(initgroups, (const char* user, gid_t group), (user, group))
