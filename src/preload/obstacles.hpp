#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <compart/os/elf_module.hpp>
#include <compart/runtime/helpers.hpp>

// Why the loader would not put a preload library into a program, and which one it needs. Nothing here
// allocates, so it can run after vfork.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// As execvp finds it. Empty if there is none.
inline path_text find_program(const char* name) {
  const char* variable = std::getenv("PATH");
  const bool is_path = std::strchr(name, '/') != nullptr;
  for (std::string_view folders = variable != nullptr ? variable : "/bin:/usr/bin";;) {
    const std::string_view folder = folders.substr(0, folders.find(':'));
    path_text path;
    path.add("{}{}{}", is_path ? "" : folder, is_path || folder.empty() ? "" : "/", name);
    if (struct stat status{}; is_path || (stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
                                          access(path.c_str(), X_OK) == 0))
      return path;
    if (folder.size() == folders.size()) return {};
    folders.remove_prefix(folder.size() + 1);
  }
}

// Null if there is none.
inline const char* obstacle_in_elf(int file, const Elf64_Ehdr& header) {
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != arch::elf_machine)
    return "is built for another CPU";
  struct stat status {};
  fstat(file, &status);
  if ((status.st_mode & S_ISUID) != 0) return "is setuid, so the loader does not preload into it";
  if ((status.st_mode & S_ISGID) != 0) return "is setgid, so the loader does not preload into it";
  if (fgetxattr(file, "security.capability", nullptr, 0) > 0)
    return "has file capabilities, so the loader does not preload into it";
  for (std::size_t index = 0; index < header.e_phnum; ++index) {
    Elf64_Phdr segment{};
    if (!os::read_at(file, header.e_phoff + index * sizeof segment, segment)) break;
    if (segment.p_type != PT_INTERP) continue;
    char loader[256] = {};
    const bool is_ours = pread(file, loader, sizeof loader - 1, static_cast<off_t>(segment.p_offset)) > 0 &&
                         os::file_name(loader) == arch::loader_name;
    return is_ours ? nullptr : "does not use glibc's loader";
  }
  return "is linked statically, so it has no libraries to wrap";
}

struct program_facts {
  os::line obstacle;    // empty if there is none, or if exec will fail anyway
  unsigned layout = 0;  // zero unless it was built with compart
};

// Of a script, its interpreter's.
inline program_facts inspect_program(const char* path, int scripts_followed = 0) {
  constexpr int most_scripts = 4;
  program_facts found;
  struct stat status {};
  if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || access(path, X_OK) != 0 ||
      os::file_name(path) == arch::loader_name)
    return found;
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  alignas(Elf64_Ehdr) char start[256] = {};
  const char* problem = nullptr;
  if (file < 0 || read(file, start, sizeof start - 1) < 0) {
    problem = "cannot be read, so there is no telling how it is linked";
  } else if (std::memcmp(start, ELFMAG, SELFMAG) == 0) {
    problem = obstacle_in_elf(file, *reinterpret_cast<const Elf64_Ehdr*>(start));
    found.layout = layout_of(file);
  }
  if (file >= 0) close(file);
  if (problem != nullptr) found.obstacle.add("{:?} {}", path, problem);
  if (std::memcmp(start, "#!", 2) != 0 || scripts_followed == most_scripts) return found;
  char* interpreter = start + 2 + std::strspn(start + 2, " \t");
  interpreter[std::strcspn(interpreter, " \t\n")] = '\0';
  return inspect_program(interpreter, scripts_followed + 1);
}

}  // namespace compart::detail
#pragma GCC visibility pop
