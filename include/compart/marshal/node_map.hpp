#pragma once

#include <vector>

#include <compart/os/memory.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Where the application finds each node of a library's graph. std::unordered_map is too slow to compile.
class node_map {
 public:
  // Zero if it has not been added.
  [[nodiscard]] word find(word source) const { return count_ != 0 ? slots_[index_of(source)].shown : 0; }

  [[gnu::cold, gnu::noinline]] void add(word source, word shown) {
    if (2 * ++count_ > slots_.size()) {
      for (const slot& each :
           std::exchange(slots_, std::vector<slot>(std::max<std::size_t>(2 * slots_.size(), 8))))
        if (each.source != 0) slots_[index_of(each.source)] = each;
    }
    slots_[index_of(source)] = {source, shown};
  }

  void clear() {
    if (std::exchange(count_, 0) != 0) slots_.clear();
  }

 private:
  struct slot {
    word source, shown;
  };

  [[nodiscard]] std::size_t index_of(word source) const {
    for (std::size_t index = source * arch::encoding_factor >> 32;; ++index) {
      const word held = slots_[index & (slots_.size() - 1)].source;
      if (held == 0 || held == source) return index & (slots_.size() - 1);
    }
  }

  std::vector<slot> slots_;
  std::size_t count_ = 0;
};

}  // namespace compart::detail
#pragma GCC visibility pop
