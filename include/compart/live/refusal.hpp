#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

#include <sys/mman.h>

#include <compart/os/limits.hpp>
#include <compart/os/message.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Nothing has changed when this is thrown.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<const Args&...> format, const Args&... args) {
  throw std::runtime_error{fmt::vformat(format_text(format), fmt::make_format_args(args...))};
}

inline std::string last_error() { return std::generic_category().message(errno); }

class owned_descriptor {
 public:
  explicit owned_descriptor(int number = -1) : number_{number} {}
  owned_descriptor(owned_descriptor&& other) noexcept : number_{std::exchange(other.number_, -1)} {}
  owned_descriptor& operator=(owned_descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~owned_descriptor() {
    if (number_ >= 0) close(number_);
  }

  [[nodiscard]] int get() const { return number_; }
  [[nodiscard]] bool is_open() const { return number_ >= 0; }
  [[nodiscard]] int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

struct pipe_pair {
  owned_descriptor reading, writing;
};

inline pipe_pair make_pipe() {
  int ends[2] = {-1, -1};
  if (pipe2(ends, O_CLOEXEC) != 0) refuse("a pipe cannot be made: {}", last_error());
  return {owned_descriptor{ends[0]}, owned_descriptor{ends[1]}};
}

// Not open on failure. Growing it past RLIMIT_FSIZE would send the program SIGXFSZ.
inline owned_descriptor memory_file(const char* name, std::size_t size) {
  if (size > os::limit_on(RLIMIT_FSIZE).rlim_cur) {
    errno = EFBIG;
    return owned_descriptor{};
  }
  owned_descriptor file{memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  return file.is_open() && ftruncate(file.get(), static_cast<off_t>(size)) == 0 ? std::move(file)
                                                                                : owned_descriptor{};
}

inline std::string why_no_memory_file() {
  return errno == EFBIG ? "it is larger than RLIMIT_FSIZE allows. Raise that limit (ulimit -f)"
                        : last_error();
}

// Only a regular file, since a pipe or a device could keep the reader for ever.
inline std::string read_file(const std::string& path, std::size_t limit) {
  const owned_descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status {};
  if (!file.is_open() || fstat(file.get(), &status) != 0) refuse("cannot read {:?}: {}", path, last_error());
  if (!S_ISREG(status.st_mode)) refuse("{:?} is not a regular file", path);
  if (static_cast<std::size_t>(status.st_size) > limit)
    refuse("{:?} is larger than the limit of {} KiB", path, limit >> 10);
  std::string content(static_cast<std::size_t>(status.st_size), '\0');
  for (std::size_t done = 0; done < content.size();) {
    const ssize_t size = read(file.get(), &content[done], content.size() - done);
    if (size < 0 && errno != EINTR) refuse("cannot read {:?}: {}", path, last_error());
    if (size == 0) content.resize(done);
    done += static_cast<std::size_t>(std::max<ssize_t>(size, 0));
  }
  return content;
}

// False with errno set on failure.
inline bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = write(descriptor, bytes.data(), bytes.size());
    if (size < 0 && errno != EINTR) return false;
    bytes.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  }
  return true;
}

// The kernel waits some 150 ms for whatever holds one of the file's pages, which may be its own memory
// management, and then answers EBUSY.
inline bool seal(int descriptor) {
  for (int tries = 0; tries < 40; ++tries) {
    if (fcntl(descriptor, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) == 0) return true;
    if (errno != EBUSY) break;
  }
  return false;
}

inline owned_descriptor sealed_copy(std::string_view bytes, const std::string& name) {
  owned_descriptor copy = memory_file(("compart-patch-" + name).c_str(), bytes.size());
  if (!copy.is_open() || !write_all(copy.get(), bytes) || !seal(copy.get()))
    refuse("it cannot be copied into memory: {}", why_no_memory_file());
  return copy;
}

}  // namespace compart::detail
#pragma GCC visibility pop
