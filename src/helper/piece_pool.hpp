#pragma once

#include <compart/runtime/lock_order.hpp>

#include "call_memory.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// The allocator of memory that a helper can reach. Nothing about the blocks is kept in it.
class piece_pool {
 public:
  struct piece {
    std::size_t offset = 0, size = 0;
    bool is_new = false;  // a helper has yet to open its pages
  };

  piece_pool(const piece_pool&) = delete;
  piece_pool& operator=(const piece_pool&) = delete;
  virtual ~piece_pool() = default;

  // A power of two in size, with an unused page after it if it is a page or more. The size is zero on
  // failure, and errno is set.
  piece take(std::size_t size);
  // For a new piece that is smaller than a page, once that is open.
  void share_rest_of_page(const piece& taken);
  void give_back(std::size_t offset, std::size_t size);
  // Those that were new, after the first `count` of them.
  std::vector<piece> pieces_since(std::size_t count);

  [[nodiscard]] virtual std::size_t capacity() const = 0;
  [[nodiscard]] virtual std::byte* at(std::size_t offset) const = 0;
  // Gives the pages back to the kernel, so that they read as zeros. False on failure.
  [[nodiscard]] virtual bool empty(address_range pages) const = 0;

  // Free blocks beyond this give their pages back.
  static constexpr std::size_t most_idle = std::size_t{32} << 20;

 protected:
  explicit piece_pool(std::size_t reserved) : used_{reserved} {}

  // Maps it that far. False with errno set on failure.
  virtual bool extend(std::size_t end) = 0;

  ordered_mutex mutex_{lock_rank::shared_region};
  std::size_t used_;

 private:
  static constexpr std::size_t smallest = 64;

  std::size_t idle_bytes_ = 0;
  call_vector<std::size_t> free_[64];  // by the logarithm of the size
  call_vector<std::size_t> emptied_[64];
  call_vector<piece> made_;
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
