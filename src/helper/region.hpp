#pragma once

#include "call_memory.hpp"
#include "shared_memory.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace remote {

// The allocator of memory that is shared with helpers. Nothing about the blocks is kept in it.
class region {
 public:
  struct piece {
    std::size_t offset = 0, size = 0;
    bool is_new = false;  // a helper has yet to open its pages
  };

  // The first `reserved` bytes are not given out, and are mapped only as far as they are reached. Throws
  // std::runtime_error.
  region(const char* name, std::size_t reserved, std::size_t room, shared_memory::without_file otherwise);

  // A power of two in size, with an unused page after it if it is a page or more. The size is zero on
  // failure, and errno is set.
  piece take(std::size_t size);
  // For a new piece that is smaller than a page, once that is open.
  void share_rest_of_page(const piece& taken);
  void give_back(std::size_t offset, std::size_t size);
  // Those that were new, after the first `count` of them.
  std::vector<piece> pieces_since(std::size_t count);

  // For a part of what is reserved. Throws `unsupported`.
  std::byte* reach(std::size_t offset, std::size_t size);

  // If the program has closed the file, the content moves to a new one.
  void replace_lost_file();

  // Around a fork, so that the child has its own copy of what is in use.
  void copy_for_child();
  void adopt_copy();
  void drop_copy();

  // Free blocks beyond this give their pages back.
  static constexpr std::size_t most_idle = std::size_t{32} << 20;

  shared_memory memory;

 private:
  static constexpr std::size_t smallest = 64;

  ordered_mutex mutex_{lock_rank::shared_region};
  std::size_t used_, idle_bytes_ = 0;
  call_vector<std::size_t> free_[64];  // by the logarithm of the size
  call_vector<std::size_t> emptied_[64];
  call_vector<piece> made_;
};

}  // namespace remote
}  // namespace compart::detail
#pragma GCC visibility pop
