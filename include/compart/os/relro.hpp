#pragma once

#include <sched.h>

#include <atomic>

#include <compart/os/elf_module.hpp>

// For a variable that is set at start: the loader makes it read-only with the relocated data. Each has a
// section of its own, or gcc would keep or drop all of a file's together.
#define COMPART_DETAIL_READ_ONLY(name) [[gnu::section(".data.rel.ro.compart_" #name)]]

#pragma GCC visibility push(hidden)
namespace compart::detail {

namespace os {

// Lets this module's COMPART_DETAIL_READ_ONLY variables be written while it lives.
class read_only_data_opened {
 public:
  [[gnu::cold]] read_only_data_opened() {
    const elf_module self = module_containing(&is_open);
    const address_range relro = self.segment(PT_GNU_RELRO);
    if (relro.size == 0 && !is_said.exchange(true)) {
      say("{} was linked with -z norelro, so a library's stray write could turn the lock off. Link it with "
          "-z relro.",
          self.path());
    }
    pages_ = self.sealed_pages();
    while (is_open.exchange(true)) sched_yield();
    if (pages_.size != 0) must_protect(pages_, read_write);
  }
  read_only_data_opened(const read_only_data_opened&) = delete;
  read_only_data_opened& operator=(const read_only_data_opened&) = delete;
  [[gnu::cold]] ~read_only_data_opened() {
    if (pages_.size != 0) must_protect(pages_, PROT_READ);
    is_open = false;
  }

 private:
  static inline constinit std::atomic<bool> is_open, is_said;
  address_range pages_;
};

}  // namespace os

}  // namespace compart::detail
#pragma GCC visibility pop
