// Says so when the program starts another that will not be protected, and gives one that was built with
// another release the preload library of its own layout.

#include <alloca.h>
#include <spawn.h>

#include <compart/marshal/format.hpp>
#include <compart/start/bind.hpp>
#include <cstdarg>

#include "child_layout.hpp"
#include "obstacles.hpp"

namespace compart::detail {
namespace {

// Not dlsym, which may not be called after vfork.
template <class Function>
Function* next_after_us(const char* name) {
  void* found = nullptr;
  bool is_after = false;
  os::for_each_module([&](const os::elf_module& module) {
    if (is_after && found == nullptr) found = function_in(module, name);
    is_after |= module.extent().contains(&compart_module);
  });
  return reinterpret_cast<Function*>(found);
}

// Found at the start, since another thread may hold the loader's lock at a fork.
struct real_functions {
  decltype(&::execve) execve = next_after_us<decltype(::execve)>("execve");
  decltype(&::execvpe) execvpe = next_after_us<decltype(::execvpe)>("execvpe");
  decltype(&::fexecve) fexecve = next_after_us<decltype(::fexecve)>("fexecve");
  decltype(&::posix_spawn) posix_spawn = next_after_us<decltype(::posix_spawn)>("posix_spawn");
  decltype(&::posix_spawnp) posix_spawnp = next_after_us<decltype(::posix_spawnp)>("posix_spawnp");
};

const real_functions& real() {
  static const real_functions found;
  return found;
}

std::string_view own_folder() {
  static const std::string_view path = os::module_containing(&compart_module).path();
  return path.substr(0, path.rfind('/'));
}

[[gnu::constructor]] void look_up_before_any_fork() {
  real();
  own_folder();
}

bool preloads_us(char* const* variables) {
  for (; variables != nullptr && *variables != nullptr; ++variables) {
    const std::string_view each = *variables;
    if (each.starts_with("LD_PRELOAD=") && each.find("compart-preload.so") != std::string_view::npos)
      return true;
  }
  return false;
}

// Returns its layout, or zero if that makes no difference.
unsigned check_child(const char* path, char* const* variables) {
  const os::errno_keeper keeper;
  // A shell tries each folder of PATH in turn.
  if (path == nullptr || access(path, X_OK) != 0) return 0;
  auto [problem, layout] = inspect_program(path);
  if (problem.size() == 0 && !preloads_us(variables))
    problem.add("{:?} is started without compart in LD_PRELOAD", path);
  if (problem.size() != 0)
    os::say("a child of {:?} is not protected: {}.", program_invocation_short_name, problem.c_str());
  return problem.size() == 0 ? layout : 0;
}

template <class Start>
int start_child(const char* path, char* const* variables, Start start) {
  const unsigned layout = check_child(path, variables);
  if (layout == 0 || layout == own_layout) return start(variables);
  return with_preloads_for(path, layout, own_folder(), variables, start);
}

// For the execl family. The list is left just past the null pointer.
template <class Start>
int with_listed_words(const char* first, std::va_list rest, Start start) {
  std::va_list counted;
  va_copy(counted, rest);
  std::size_t count = 1;
  for (const char* each = first; each != nullptr; each = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto** words = static_cast<char**>(alloca(count * sizeof(char*)));
  for (std::size_t index = 0; index < count; ++index)
    words[index] = index == 0 ? const_cast<char*>(first) : va_arg(rest, char*);
  return start(words);
}

}  // namespace
}  // namespace compart::detail

using compart::detail::find_program;
using compart::detail::real;
using compart::detail::start_child;
using compart::detail::with_listed_words;

#pragma GCC visibility push(default)
extern "C" {

int execve(const char* path, char* const words[], char* const variables[]) noexcept {
  return start_child(path, variables, [&](char* const* given) { return real().execve(path, words, given); });
}

int execvpe(const char* name, char* const words[], char* const variables[]) noexcept {
  return start_child(find_program(name).c_str(), variables,
                     [&](char* const* given) { return real().execvpe(name, words, given); });
}

int fexecve(int file, char* const words[], char* const variables[]) noexcept {
  compart::detail::os::text<32> path;
  path.add("/proc/self/fd/{}", file);
  return start_child(path.c_str(), variables,
                     [&](char* const* given) { return real().fexecve(file, words, given); });
}

int posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, char* const words[], char* const variables[]) {
  const bool is_helper = words[0] != nullptr && std::strcmp(words[0], "compart-host") == 0;
  return start_child(is_helper ? nullptr : path, variables, [&](char* const* given) {
    return real().posix_spawn(child, path, actions, attributes, words, given);
  });
}

int posix_spawnp(pid_t* child, const char* name, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, char* const words[], char* const variables[]) {
  return start_child(find_program(name).c_str(), variables, [&](char* const* given) {
    return real().posix_spawnp(child, name, actions, attributes, words, given);
  });
}

int execv(const char* path, char* const words[]) noexcept { return execve(path, words, environ); }
int execvp(const char* name, char* const words[]) noexcept { return execvpe(name, words, environ); }

int execl(const char* path, const char* first, ...) noexcept {
  compart::detail::variable_arguments rest;
  va_start(rest.list, first);
  return with_listed_words(first, rest.list, [&](char** words) { return execv(path, words); });
}

int execlp(const char* name, const char* first, ...) noexcept {
  compart::detail::variable_arguments rest;
  va_start(rest.list, first);
  return with_listed_words(first, rest.list, [&](char** words) { return execvp(name, words); });
}

int execle(const char* path, const char* first, ...) noexcept {
  compart::detail::variable_arguments rest;
  va_start(rest.list, first);
  return with_listed_words(first, rest.list,
                           [&](char** words) { return execve(path, words, va_arg(rest.list, char**)); });
}
}
#pragma GCC visibility pop
