#pragma once

#include <compart/describe/call_counts.hpp>
#include <compart/os/memory.hpp>
#include <utility>

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

class conversation;

// The calls that patches have counted in one helper's arena. Any thread may end the helper, so this has no
// lock.
class counted_calls {
 public:
  counted_calls() = default;
  counted_calls(const counted_calls&) = delete;
  counted_calls& operator=(const counted_calls&) = delete;
  ~counted_calls() {
    for (const entry* next = first_; next != nullptr;) delete std::exchange(next, next->earlier);
  }

  // As the helper sees it. It needs the program's mutex.
  word place_for(conversation& talk, call_counts& here);
  void collect();

 private:
  struct entry {
    call_counts &here, &there;
    word address;
    entry* earlier;
    std::atomic<std::uint64_t> collected = 0;
  };

  std::atomic<entry*> first_ = nullptr;
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
