#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <compart/safe.hpp>
#include <cstring>
#include <string>
#include <vector>

#include "../fuzzer.hpp"

// What the callers have in common. They trust all that a description promises, and nothing else: any pointer
// may be null, and a number that measures nothing may be wrong.

namespace application {

inline void read_bytes(const void* start, std::size_t size) {
  if (start == nullptr) return;
  // In pieces, so that a wild size ends in a sanitizer's report and not in an allocation.
  static char piece[4096];
  for (std::size_t done = 0; done < size; done += sizeof piece)
    std::memcpy(piece, static_cast<const char*>(start) + done, std::min(size - done, sizeof piece));
}

inline void read_text(const char* text) {
  if (text != nullptr) read_bytes(text, std::strlen(text) + 1);
}

inline void write_bytes(void* start, std::size_t size) {
  if (start != nullptr) std::memset(start, 'w', size);
}

inline int user_data;

inline void check_user_data(const void* given) {
  require(given == nullptr || given == &user_data, "user data is null or the application's own");
}

// On the heap and of the exact size, so that ASan sees a byte too many.
using output = std::vector<unsigned char>;

// Memory that the library may read at most.
template <class Bytes = std::vector<unsigned char>>
class unchanging {
 public:
  explicit unchanging(std::size_t size) : bytes_(size, 'u') {}
  unchanging(const unchanging&) = delete;
  unchanging& operator=(const unchanging&) = delete;
  ~unchanging() {
    require(Bytes(bytes_.size(), 'u') == bytes_, "memory that was not lent for writing stays as it was");
  }

  unsigned char* data() { return bytes_.data(); }
  [[nodiscard]] unsigned size() const { return static_cast<unsigned>(bytes_.size()); }

 private:
  Bytes bytes_;
};

using input = unchanging<>;
using safe_bytes = compart::safe_vector<unsigned char>;

// A file that the library is given to read. It is in memory, so no fault can harm a real one.
class input_file {
 public:
  input_file() { require(pwrite(descriptor_, "file", 4, 0) == 4, "a file can be made"); }
  input_file(const input_file&) = delete;
  input_file& operator=(const input_file&) = delete;
  ~input_file() {
    char content[8] = {};
    require(pread(descriptor_, content, sizeof content - 1, 0) == 4 && std::strcmp(content, "file") == 0,
            "a file that was given for reading stays as it was");
    close(descriptor_);
  }

  [[nodiscard]] std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }

 private:
  int descriptor_ = memfd_create("input", MFD_CLOEXEC);
};

}  // namespace application
