#pragma once

#include <bit>
#include <vector>

#include <compart/describe/values.hpp>
#include <compart/fault/report.hpp>
#include <compart/lock/fork.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Memory for the application's copy of a library's buffer. It ends at a guard page, and the fault handler can
// say whose that is. Mapping one takes long, so they are kept for later copies.
class guarded_block {
 public:
  guarded_block() = default;
  guarded_block(guarded_block&& other) noexcept { *this = std::move(other); }
  guarded_block& operator=(guarded_block&& other) noexcept {
    std::swap(own_, other.own_);
    return *this;
  }
  ~guarded_block() {
    if (own_.label == nullptr) return;
    if (own_.pages.size > most_resident) os::advise(own_.pages, MADV_DONTNEED);
    const os::locked lock{sole_mutex<lock_rank::constants>()};
    unused(own_.pages.size).push_back(own_);
  }

  // It is empty if there are too many, or there is no room.
  guarded_block(std::size_t size, const char* function, const field& what) {
    size = std::bit_ceil(std::clamp(size, arch::page_size, SIZE_MAX / 4));
    const os::locked lock{sole_mutex<lock_rank::constants>()};
    if (std::vector<mapping>& kept = unused(size); !kept.empty()) {
      own_ = kept.back();
      kept.pop_back();
    } else {
      own_ = map(size);
    }
    if (own_.label == nullptr || (own_.what == &what && own_.label->function == function)) return;
    own_.what = &what;
    own_.label->function = function;
    own_.label->parameter = label(what);
  }

  [[nodiscard]] address_range pages() const { return own_.pages; }

 private:
  static constexpr std::size_t most_resident = std::size_t{256} << 10, most_blocks = 4'096;

  struct mapping {
    address_range pages;
    guard_label* label = nullptr;
    const field* what = nullptr;
  };

  static std::vector<mapping>& unused(std::size_t size) {
    static auto* const by_size = new std::vector<mapping>[64];
    return by_size[std::countr_zero(size)];
  }

  static mapping map(std::size_t size) {
    violation_log& log = *process().violations;
    const address_range pages = log.guard_count < most_blocks ? os::try_map_guarded(size) : address_range{};
    if (pages.size == 0) return {};
    if (log.guards == nullptr)
      log.guards = reinterpret_cast<guard_label*>(map_private(most_blocks * sizeof(guard_label)).data());
    os::search_for_pointers(pages);
    auto* added = new (log.guards + log.guard_count) guard_label{pages.end(), "", {}};
    ++log.guard_count;
    return {pages, added};
  }

  mapping own_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
