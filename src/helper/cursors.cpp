// Lending the buffers that a stream moves through.

#include "call.hpp"

namespace compart::detail::remote {

// Only the part from the cursor on is lent.
word remote_call::lend_cursor(const field& what, const siblings& around, const lent_memory& owner) {
  const shape& means = what.means;
  const std::size_t size = around.number(means.length.first);
  const std::size_t skipped =
      means.moves == cursor::positioned ? std::min(size, around.number(means.position)) : 0;
  const word start = around.pointer(what) + skipped;
  remote_handle* handle = subject();
  if (handle != nullptr && handle->pins_buffers && peer->view_of_zero_copy(start, size - skipped) == 0)
    return lend_pinned(what, start - skipped, size, skipped, owner);
  if (handle != nullptr && means.way == flow::in && !handle->pending_input.empty()) {
    // The copy that an earlier call left unfinished, if this one goes on where that one stopped.
    loan_list earlier = std::exchange(handle->pending_input, {});
    lent_memory& pending = earlier.front();
    if (pending.original == start && size - skipped <= pending.size &&
        std::memcmp(pending.bytes, bytes_at(start), std::min(size - skipped, input_lookahead)) == 0) {
      pending.what = &what, pending.argument = argument_, pending.parent = &owner;
      pending.is_carried_over = true;
      pending.used = 0;
      loans_.splice(loans_.end(), earlier);
      return pending.view - skipped;
    }
  }
  return lend_bytes(what, start, size - skipped, means.way, &owner).view - skipped;
}

// The library expects the buffer where it was in the last call, with what was in it. It may have grown.
word remote_call::lend_pinned(const field& what, word pointer, std::size_t size, std::size_t skipped,
                              const lent_memory& owner) {
  constexpr std::size_t room_to_grow = std::size_t{256} << 20;
  loan_list& pinned = subject()->pinned;
  size = within_bounds(pointer, size);
  skipped = std::min(skipped, size);
  pinned.remove_if([&](const lent_memory& each) {
    return each.what->means.way == what.means.way && (each.original != pointer || each.copy.room < size);
  });
  auto whole = std::ranges::find_if(
      pinned, [&](const lent_memory& each) { return each.what->means.way == what.means.way; });
  if (whole == pinned.end())
    whole = pinned.insert(
        whole,
        {lent_memory::type::bytes, &what, argument_, nullptr, pointer, 0,
         allocate(std::max(size, std::min<std::size_t>({room_to_grow, peer->arena.memory.capacity() / 16,
                                                        os::limit_on(RLIMIT_AS).rlim_cur / 16})),
                  placement::at_start)});
  if (in_safe(pointer)) whole->copy.secret_bytes = std::max(whole->copy.secret_bytes, size);
  lent_memory& lent = add_loan(lent_memory::type::bytes, what, &owner, pointer + skipped, size - skipped);
  lent.is_written = flows_out(what.means.way);
  lent.view = whole->copy.address + skipped;
  lent.bytes = whole->copy.bytes + skipped;
  lent.is_blank = lent.is_written;
  if (!lent.is_written) copy_in(lent);
  return whole->copy.address;
}

}  // namespace compart::detail::remote
