#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <compart/shims/interpose.hpp>
#include <compart/table/registry.hpp>
#include <compart/table/remote.hpp>

// The ways in which a program narrows what it, and so compart, can do from then on.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constinit std::atomic<void*> next_chroot, next_mlockall;

extern "C" {

// No helper can be started from the new root, and a descriptor for the old one would be a way out of it.
[[gnu::used]] inline int compart_chroot(const char* folder) noexcept {
  if (handles_faults() && !borrows_parents_memory()) {
    const key_opened open;
    if (const remote_services* services = process().libraries->remote) services->start_helpers();
  }
  return next_definition<decltype(compart_chroot)>(next_chroot, "chroot")(folder);
}

// The kernel weighs all that is mapped against the limit, whoever mapped it.
[[gnu::used]] inline int compart_mlockall(int flags) noexcept {
  const int result = next_definition<decltype(compart_mlockall)>(next_mlockall, "mlockall")(flags);
  const bool is_tight = (flags & MCL_CURRENT) != 0 && (flags & MCL_FUTURE) != 0 && geteuid() != 0 &&
                        os::limit_on(RLIMIT_MEMLOCK).rlim_cur < rlim_t{32} << 20;
  if (compart_module.started && (result != 0 ? errno == ENOMEM : is_tight)) {
    os::say(
        "{}, and compart's own code and records count against RLIMIT_MEMLOCK too. Raise that limit (ulimit "
        "-l), "
        "or give the program CAP_IPC_LOCK.",
        result != 0 ? "mlockall failed" : "mlockall leaves the program little room to allocate");
  }
  return result;
}
}

}  // namespace compart::detail
#pragma GCC visibility pop
