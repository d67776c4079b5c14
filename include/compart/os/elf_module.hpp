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

  [[nodiscard]] bool is_writable(Elf64_Word type) const {
    return std::any_of(segments_.begin(), segments_.end(), [&](const Elf64_Phdr& each) {
      return each.p_type == type && (each.p_flags & PF_W) != 0;
    });
  }

  // What the loader made read-only after it had relocated it. It leaves a last, partial page writable.
  [[nodiscard]] address_range sealed_pages() const {
    const address_range relro = segment(PT_GNU_RELRO);
    const word first = round_down(relro.begin, arch::page_size);
    return {first, round_down(relro.end(), arch::page_size) - first};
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

  // The part of each that comes from the file.
  template <class Visit>
  void for_each_segment_with(Elf64_Word flag, Visit visit) const {
    for (const auto& segment : segments_) {
      if (segment.p_type == PT_LOAD && (segment.p_flags & flag) != 0)
        visit(address_range{base_ + segment.p_vaddr, segment.p_filesz});
    }
  }

  // Of the loaded segment that has the address.
  [[nodiscard]] int protection_at(word address) const {
    if (sealed_pages().contains(address)) return PROT_READ;
    for (const auto& segment : segments_) {
      if (segment.p_type == PT_LOAD && address - base_ - segment.p_vaddr < segment.p_memsz)
        return PROT_READ | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
               ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
    }
    return PROT_NONE;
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

// For work that needs dlopen or dlsym. `visit` also gets a handle, which keeps the module loaded meanwhile.
template <class Choice, class Visit>
void for_each_module_unlocked(Choice is_wanted, Visit visit) {
  for (std::size_t wanted = 0;;) {
    elf_module next{dl_phdr_info{}};
    text<4096> path;
    std::size_t seen = 0;
    for_each_module([&](const elf_module& module) {
      if (next.found() || seen++ < wanted || !is_wanted(module)) return;
      next = module;
      if (!module.is_executable()) path.add("{}", module.path());
    });
    if (!next.found()) return;
    wanted = seen;
    void* handle = dlopen(path.size() != 0 ? path.c_str() : nullptr, RTLD_LAZY | RTLD_NOLOAD);
    if (handle == nullptr) continue;
    if (link_map* map = nullptr; dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 && map->l_addr == next.base())
      visit(next, handle);
    dlclose(handle);
  }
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

[[gnu::cold]] inline elf_module program_module() { return module_containing(bytes_at(getauxval(AT_PHDR))); }

// False while another thread's dlopen is still filling it in, with its read-only pages open.
inline bool is_relocated([[maybe_unused]] const elf_module& module) {
#if __GLIBC_PREREQ(2, 35)
  dl_find_object found{};
  return _dl_find_object(module.segment(PT_DYNAMIC).data(), &found) == 0;
#else
  return true;
#endif
}

inline std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace compart::detail::os
#pragma GCC visibility pop
