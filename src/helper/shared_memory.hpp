#pragma once

#include <compart/live/kept_descriptor.hpp>
#include <compart/os/window.hpp>

#include "breach.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// Memory that helpers can map too. It has its whole size from the start, but takes address space here only as
// far as it is used, so limits that the program sets later find little of it.
class shared_memory {
 public:
  // What to make if RLIMIT_FSIZE forbids a file, which it does even for one in memory.
  enum class without_file : std::uint8_t { segment, private_pages };

  // It is used from two places on: its start, and `second_start` unless that is zero. It may get less than
  // the size. Throws std::runtime_error.
  shared_memory(const char* name, std::size_t size, std::size_t second_start, without_file otherwise);
  shared_memory(const shared_memory&) = delete;
  shared_memory& operator=(const shared_memory&) = delete;
  ~shared_memory();

  [[nodiscard]] std::size_t capacity() const { return place_.size; }
  [[nodiscard]] std::byte* at(std::size_t offset) const { return place_.data() + offset; }
  [[nodiscard]] bool is_mapped() const { return first_.end != 0; }
  // From its start on.
  [[nodiscard]] address_range mapped() const { return {place_.begin, first_.end}; }

  // Maps it that far. False with errno set on failure. One caller at a time.
  bool extend(std::size_t end);

  // What a helper maps it by: the file, or a pipe that holds the segment's number. Not open for private
  // pages.
  [[nodiscard]] owned_descriptor for_helper() const;

  // In the child of a fork, which does not have the pages.
  void abandon();

  // The rest is for memory with one start, whose contents must outlast the file or reach a forked child.
  [[nodiscard]] bool has_lost_file() const { return has_file_ && !file_.is_open(); }
  void make_copy(std::size_t used);
  // False if there is none.
  bool adopt_copy();
  void drop_copy();

 private:
  struct stretch {
    std::size_t start = 0;
    std::atomic<std::size_t> end = 0;
  };

  bool map(word place);
  bool attach_segment(word place);
  void unmap();

  const char* name_;
  os::window place_;
  stretch first_, second_;
  kept_descriptor file_;
  bool has_file_ = false;
  int segment_ = -1;
  address_range copy_;
  kept_descriptor file_of_copy_;
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
