#include "counted_calls.hpp"

#include "conversation.hpp"

namespace compart::detail::remote {

word counted_calls::place_for(conversation& talk, call_counts& here) {
  for (const entry* each = first_; each != nullptr; each = each->earlier) {
    if (&each->here == &here) return each->address;
  }
  // It lasts as long as the helper.
  const room taken = talk.take_room(sizeof(call_counts), placement::before_guard);
  auto* there = new (taken.bytes) call_counts{};
  there->prepare();
  first_ = new entry{here, *there, taken.address.bits, first_};
  return taken.address.bits;
}

void counted_calls::collect() {
  for (entry* each = first_; each != nullptr; each = each->earlier) {
    // A compartment's key may be closed to this thread, and the fault then opens it.
    const std::uint64_t calls = each->there.sum();
    std::uint64_t before = each->collected;
    while (calls > before && !each->collected.compare_exchange_weak(before, calls)) {
    }
    if (calls > before) each->here.last().calls += calls - before;
  }
}

}  // namespace compart::detail::remote
