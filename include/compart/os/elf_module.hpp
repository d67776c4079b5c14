#pragma once

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>

#include <compart/os/memory.hpp>
#include <compart/os/notes.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::os {

// A loaded executable or shared object.
class elf_module {
 public:
  explicit elf_module(const dl_phdr_info& info)
      : base_{info.dlpi_addr}, path_{info.dlpi_name}, segments_{info.dlpi_phdr, info.dlpi_phnum} {}

  [[nodiscard]] bool found() const { return !segments_.empty(); }
  [[nodiscard]] word base() const { return base_; }
  [[nodiscard]] bool is_executable() const { return *path_ == '\0'; }
  [[nodiscard]] const char* path() const { return is_executable() ? program_invocation_name : path_; }

  // From the first loaded byte to the last.
  [[nodiscard]] address_range extent() const {
    word first = ~word{0}, last = 0;
    for (const auto& segment : segments_) {
      if (segment.p_type != PT_LOAD) continue;
      first = std::min(first, segment.p_vaddr);
      last = std::max(last, segment.p_vaddr + segment.p_memsz);
    }
    return {base_ + first, last - first};
  }

  [[nodiscard]] address_range segment(Elf64_Word type) const {
    for (const auto& segment : segments_) {
      if (segment.p_type == type) return {base_ + segment.p_vaddr, segment.p_memsz};
    }
    return {};
  }

  // One of this owner's, or one with no content. A type of zero stands for any.
  [[nodiscard]] elf_note find_note(std::string_view owner, Elf64_Word type = 0) const {
    elf_note found;
    for (const auto& segment : segments_) {
      if (segment.p_type != PT_NOTE) continue;
      for_each_note({bytes_at(base_ + segment.p_vaddr), segment.p_memsz}, segment.p_align, owner,
                    [&](const elf_note& note) {
                      if (type == 0 || note.type == type) found = note;
                    });
    }
    return found;
  }

  template <class Visit>
  void for_each_writable_segment(Visit visit) const {
    for (const auto& segment : segments_) {
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0)
        visit(address_range{base_ + segment.p_vaddr, segment.p_memsz});
    }
  }

  // Keeps the module loaded whatever dlclose is told.
  void pin() const {
    if (!is_executable()) dlopen(path_, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  }

 private:
  word base_;
  const char* path_;
  std::span<const Elf64_Phdr> segments_;
};

// The loader's list stays locked meanwhile. `visit` may call this again, but neither dlopen nor dlsym.
template <class Visit>
void for_each_module(Visit visit) {
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* context) {
        (*static_cast<Visit*>(context))(elf_module{*info});
        return 0;
      },
      &visit);
}

// Runs `work` under the loader's lock: the one lock that modules share before they have found each other.
inline void with_module_list_locked(void (*work)()) {
  dl_iterate_phdr(
      [](dl_phdr_info*, std::size_t, void* context) {
        reinterpret_cast<void (*)()>(context)();
        return 1;
      },
      reinterpret_cast<void*>(work));
}

// It grows with each module that is loaded.
inline std::uint64_t modules_ever_loaded() {
  std::uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* context) {
        *static_cast<std::uint64_t*>(context) = info->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

[[gnu::cold]] inline elf_module module_containing(const void* address) {
  elf_module found{dl_phdr_info{}};
  for_each_module([&](const elf_module& module) {
    if (module.extent().contains(address)) found = module;
  });
  return found;
}

inline std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace compart::detail::os
#pragma GCC visibility pop
