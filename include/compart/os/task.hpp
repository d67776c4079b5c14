#pragma once

#include <dirent.h>
#include <fcntl.h>

#include <cstdio>

#include <compart/os/message.hpp>

// Threads as /proc shows them. Nothing here allocates.

#pragma GCC visibility push(hidden)
namespace compart::detail::os {

class task_facts {
 public:
  task_facts(const char* folder, pid_t task) {
    text<64> path;
    path.add("{}/{}/stat", folder, task);
    char fields[512] = {};
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    // The name before it may hold anything.
    char* rest = read(file, fields, sizeof fields - 1) > 0 ? std::strrchr(fields, ')') : nullptr;
    close(file);
    if (rest == nullptr) return;
    state_ = rest[2];
    rest += 3;
    parent_ = static_cast<pid_t>(std::strtol(rest, &rest, 10));
    for (int field = 0; field < 5; ++field) flags_ = std::strtol(rest, &rest, 10);
  }

  [[nodiscard]] bool runs_user_code() const {
    return state_ != 'Z' && state_ != 'X' && (flags_ & (exiting | io_worker)) == 0;
  }

  [[nodiscard]] bool is_asleep() const { return state_ != 'R'; }
  [[nodiscard]] bool is_gone() const { return state_ == 'X'; }
  [[nodiscard]] bool is_stopped() const { return state_ == 'T' || state_ == 't'; }
  [[nodiscard]] bool is_fork_without_exec() const { return (flags_ & forked_without_exec) != 0; }
  [[nodiscard]] pid_t parent() const { return parent_; }

 private:
  // The kernel's PF_ flags.
  static constexpr long exiting = 0x4, io_worker = 0x10, forked_without_exec = 0x40;

  char state_ = 'X';
  pid_t parent_ = 0;
  long flags_ = 0;
};

// Visits the numbers in a folder such as /proc/self/task. False if the folder cannot be read.
template <class Visit>
bool for_each_task(const char* folder, Visit visit) {
  const int listing = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (listing < 0) return false;
  alignas(dirent64) char entries[4096];
  ssize_t size = 0;
  while ((size = getdents64(listing, entries, sizeof entries)) > 0) {
    for (ssize_t offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries + offset);
      offset += entry->d_reclen;
      if (const long task = std::strtol(entry->d_name, nullptr, 10); task > 0)
        visit(static_cast<pid_t>(task));
    }
  }
  close(listing);
  return size == 0;
}

}  // namespace compart::detail::os
#pragma GCC visibility pop
