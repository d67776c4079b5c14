#pragma once

#include "piece_pool.hpp"
#include "shared_memory.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace remote {

// Memory that is shared with helper processes.
class region final : public piece_pool {
 public:
  // The first `reserved` bytes are not given out, and are mapped only as far as they are reached. Throws
  // std::runtime_error.
  region(const char* name, std::size_t reserved, std::size_t room, shared_memory::without_file otherwise);

  [[nodiscard]] std::size_t capacity() const override { return memory.capacity(); }
  [[nodiscard]] std::byte* at(std::size_t offset) const override { return memory.at(offset); }
  [[nodiscard]] bool empty(address_range pages) const override { return os::advise(pages, MADV_REMOVE); }

  // For a part of what is reserved. Throws `unsupported`.
  std::byte* reach(std::size_t offset, std::size_t size);

  // If the program has closed the file, the content moves to a new one.
  void replace_lost_file();

  // Around a fork, so that the child has its own copy of what is in use.
  void copy_for_child();
  void adopt_copy();
  void drop_copy();

  shared_memory memory;

 private:
  bool extend(std::size_t end) override { return memory.extend(end); }
};

}  // namespace remote
}  // namespace compart::detail
#pragma GCC visibility pop
