#pragma once

#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <csignal>

#include <cerrno>

#include <compart/arch/cpu.hpp>
#include <compart/lock/seal_test.hpp>
#include <compart/os/memory.hpp>
#include <compart/os/message.hpp>
#include <compart/runtime/helpers.hpp>
#include <compart/runtime/policy.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The kernel touches the page for us. That shows what a fault would, and does not stop a debugger.
struct probe_page {
  address_range pages = os::map_guarded(arch::page_size);

  probe_page() = default;
  probe_page(const probe_page&) = delete;
  probe_page& operator=(const probe_page&) = delete;
  ~probe_page() { os::unmap_guarded(pages); }

  [[nodiscard]] bool readable() const {
    return syscall(SYS_rt_sigprocmask, SIG_BLOCK, pages.data(), nullptr, sizeof(word)) == 0;
  }
  [[nodiscard]] bool writable() const {
    return syscall(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, pages.data() + sizeof(word), sizeof(word)) == 0;
  }
  [[nodiscard]] bool open() const { return readable() && writable(); }
  [[nodiscard]] bool closed() const { return !readable() && !writable(); }
};

// Returns a working protection key, or -1 with the reason.
[[gnu::cold]] inline int allocate_tested_key(os::line& reason) {
  if (!arch::has_protection_keys()) {
    reason.add("this CPU or kernel has no protection keys (no ospke in /proc/cpuinfo)");
    return -1;
  }
  const int key = pkey_alloc(0, 0);
  if (key < 0 && errno == ENOSPC) {
    reason.add("pkey_alloc failed (ENOSPC): every protection key is taken");
    return -1;
  }
  const probe_page probe;
  if (key < 0 || pkey_mprotect(probe.pages.data(), probe.pages.size, os::read_write, key) != 0) {
    reason.add(
        "{} failed ({}): a seccomp profile probably denies it; allow pkey_alloc, pkey_mprotect and "
        "pkey_free",
        key < 0 ? "pkey_alloc" : "pkey_mprotect", os::error_name(errno));
  } else {
    const arch::key_rights rights = arch::read_key_rights();
    arch::write_key_rights(rights | arch::access_disabled(key) | arch::write_disabled(key));
    const bool closed = probe.closed();
    arch::write_key_rights(rights);
    if (closed && probe.open()) return key;
    reason.add("a denied protection key did not stop an access in the self-test");
  }
  if (key >= 0) pkey_free(key);
  return -1;
}

[[gnu::cold]] inline bool page_protection_works(os::line& reason) {
  const probe_page probe;
  if (os::protect(probe.pages, PROT_NONE) && probe.closed() && os::protect(probe.pages, os::read_write) &&
      probe.open()) {
    return true;
  }
  reason.add("mprotect did not stop an access in the self-test");
  return false;
}

[[gnu::cold]] inline bool is_installed_with_plug_in(const char* program, os::line& reason) {
  for (const char* file : {program, "compart-remote.so"}) {
    if (const path_text path = helper_path(file); access(path.c_str(), R_OK) != 0) {
      reason.add("{:?} cannot be read ({}). {}", path.c_str(), os::error_name(errno), missing_helper_advice);
      return false;
    }
  }
  return true;
}

// Returns a key for the first library that is sealed, or -1 with the reason.
[[gnu::cold]] inline int allocate_sealing_key(os::line& reason) {
  const int key = allocate_tested_key(reason);
  if (key < 0 || (sealing_works(reason) && is_installed_with_plug_in("compart-sealed", reason))) return key;
  pkey_free(key);
  return -1;
}

// Only what can be seen before the runtime exists. The plug-in then tries a real helper.
[[gnu::cold]] inline bool helpers_can_run(os::line& reason) {
  if (!is_installed_with_plug_in("compart-host", reason)) return false;
  std::uint32_t action = SECCOMP_RET_TRAP;
  if (syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) == 0) return true;
  reason.add("seccomp failed ({}), so a helper cannot be confined", os::error_name(errno));
  return false;
}

// Serves any number of settings with one key.
struct backend_chooser {
  int key = -1, sealing_key = -1;
  bool chose_pages = false, chose_helpers = false;

  bool has_undescribed_libraries = false;

  // The first back end of the list that passes its self-test; and the first that needs no descriptions.
  [[gnu::cold]] void choose(const option& setting, policy& chosen) {
    const backend_list list = setting.checked(parse_backends);
    chosen.kind = chosen.kind_by_name = first_working(setting, list);
    backend_list local;
    for (const backend_kind kind : list) {
      if (!isolates(kind)) local.add(kind);
    }
    if (isolates(chosen.kind) && local.count != 0 && has_undescribed_libraries)
      chosen.kind_by_name = first_working(setting, local);
  }

 private:
  backend_kind first_working(const option& setting, const backend_list& list) {
    os::line reasons;
    for (const backend_kind kind : list) {
      if (reasons.size() != 0) reasons.add(", and ");
      if (works(kind, reasons)) return kind;
    }
    os::refuse_to_start("{}={}, but {}.{}", setting.variable(), setting.text(), reasons.c_str(),
                        list.contains(backend_kind::mprotect) ? ""
                        : list.count == 1 && list.contains(backend_kind::sealed)
                            ? " The value sealed,process protects all memory on any CPU."
                            : " The value auto takes what works here.");
  }

  bool works(backend_kind kind, os::line& reason) {
    switch (kind) {
      case backend_kind::none: return true;
      case backend_kind::mprotect: return chose_pages = chose_pages || page_protection_works(reason);
      case backend_kind::pkey:
        if (key < 0) key = allocate_tested_key(reason);
        return key >= 0;
      case backend_kind::sealed:
        if (sealing_key < 0) sealing_key = allocate_sealing_key(reason);
        return sealing_key >= 0;
      case backend_kind::process: return chose_helpers = chose_helpers || helpers_can_run(reason);
    }
    return false;
  }
};

}  // namespace compart::detail
#pragma GCC visibility pop
