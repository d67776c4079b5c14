#pragma once

#include <unordered_map>
#include <unordered_set>

#include "helper/breach.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// For each pointer that the leader gave, the one that a follower gave in its place.
class translation {
 public:
  static constexpr word for_good = 0;

  // It is kept until every scope that it was added under is forgotten.
  void add(word leaders, word own, word scope) {
    const os::locked lock{mutex_};
    if (leaders == own && !known_.contains(leaders)) return;
    entry& found = known_[leaders];
    found.own = own;
    found.scopes += by_scope_[scope].insert(leaders).second ? 1U : 0U;
  }

  void forget(word scope) {
    const os::locked lock{mutex_};
    const auto ended = by_scope_.extract(scope);
    if (ended.empty()) return;
    for (const word each : ended.mapped()) {
      if (--known_[each].scopes == 0) known_.erase(each);
    }
  }

  // Anything else is the same for both.
  [[nodiscard]] word operator()(word leaders) const {
    const os::locked lock{mutex_};
    const auto found = known_.find(leaders);
    return found != known_.end() ? found->second.own : leaders;
  }

 private:
  struct entry {
    word own = 0;
    std::size_t scopes = 0;
  };

  mutable ordered_mutex mutex_{lock_rank::translation};
  std::unordered_map<word, entry> known_;
  std::unordered_map<word, std::unordered_set<word>> by_scope_;
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
