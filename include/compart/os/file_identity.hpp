#pragma once

#include <sys/stat.h>

#include <utility>

#include <compart/os/message.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

namespace os {

// Both are zero if there is no such file.
using file_identity = std::pair<dev_t, ino_t>;

inline file_identity identity_of(int descriptor) {
  const errno_keeper keeper;
  struct stat status {};
  fstat(descriptor, &status);
  return {status.st_dev, status.st_ino};
}

inline file_identity identity_of(const char* path) {
  const errno_keeper keeper;
  struct stat status {};
  stat(path, &status);
  return {status.st_dev, status.st_ino};
}

}  // namespace os

}  // namespace compart::detail
#pragma GCC visibility pop
