#pragma once

#include <compart/os/file_identity.hpp>

#include "helper/breach.hpp"
#include "helper/call_memory.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote::sealed {

// The descriptors that a compartment may use. They keep their numbers where they can, since closing a
// duplicate would release the process's locks on the file.
class descriptor_table {
 public:
  explicit descriptor_table(ordered_mutex& mutex) : mutex_{mutex} {}
  descriptor_table(const descriptor_table&) = delete;
  descriptor_table& operator=(const descriptor_table&) = delete;
  ~descriptor_table() { close_all(); }

  // These return the library's number for it, or -1. They throw `unsupported`.
  int lend(int descriptor);
  int adopt(owned_descriptor opened, word handles);

  // False too if the application has closed it, and its number has gone to another file.
  [[nodiscard]] bool has(word number) const;
  // One that was lent stays open for the application. It answers as the system call does.
  long close(word number);
  void close_those_of(word handles);
  void close_all();

 private:
  struct entry {
    os::file_identity file;
    unsigned loans;  // zero if it is the library's own
    word handles;
  };

  static void end(int number, const entry& ended);

  ordered_mutex& mutex_;
  call_map<int, entry> entries_;
};

}  // namespace compart::detail::remote::sealed
#pragma GCC visibility pop
