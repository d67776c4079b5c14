#pragma once

#include <compart/marshal/buffer.hpp>
#include <compart/os/limits.hpp>

// The fields or parameters that a stream moves through its buffers.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A stream's input is copied anew for each call, unless more than this is left. Then the copy stays with the
// handle, and only this much of it is compared with the original before each call.
inline constexpr std::size_t input_lookahead = std::size_t{32} << 10;

// A struct as the application passed it, as the library got it, and as the library has left it.
struct struct_versions {
  siblings before, as_lent, now;
};

// The library expects the buffer where it was in the last call, with what was in it. It may have grown.
[[gnu::cold, gnu::noinline]] inline library_address lend_pinned(ledger& ledger, const field& what,
                                                                address_range buffer, std::size_t skipped,
                                                                loan* owner) {
  constexpr std::size_t room_to_grow = std::size_t{256} << 20;
  loan*& pinned = ledger.subject_record()->pinned;
  buffer.size = within_bounds(buffer.begin, buffer.size);
  skipped = std::min(skipped, buffer.size);
  const auto goes_same_way = [&](const loan& each) { return each.what->means.way == what.means.way; };
  ledger.spare_loans.recycle(take_from(pinned, [&](const loan& each) {
    return goes_same_way(each) && (each.original != buffer.begin || each.size < buffer.size);
  }));
  loan* whole = find_in(pinned, goes_same_way);
  if (whole == nullptr) {
    const std::size_t wanted = std::min<std::size_t>(room_to_grow, os::limit_on(RLIMIT_AS).rlim_cur / 16);
    whole = &ledger.add(loan::type::bytes, what, nullptr, buffer.begin,
                        std::max(buffer.size, ledger.memory->most_to_lend(wanted, flow::out)));
    open_copy(ledger, *whole, placement::at_start);
    prepend(pinned, take_from(ledger.loans, [&](const loan& each) { return &each == whole; }));
  }
  if (in_safe(buffer.begin)) whole->copy.secret_bytes = std::max(whole->copy.secret_bytes, buffer.size);

  loan& lent = ledger.add(loan::type::bytes, what, owner, buffer.begin + skipped, buffer.size - skipped);
  lent.is.written = flows_out(what.means.way);
  lent.view = whole->view + skipped;
  lent.bytes = whole->bytes + skipped;
  if (lent.is.written) return whole->view;
  copy_or_reject(ledger, what, "read", [&] { std::memcpy(lent.bytes, bytes_at(lent.original), lent.size); });
  count_copied(ledger, lent.size);
  ledger.memory->note_given(lent.view, bytes_in(lent.bytes, lent.size), false);
  return whole->view;
}

// The copy that an earlier call left unfinished, if this call goes on where that one stopped.
inline loan* resume_input(ledger& ledger, handle_record& handle, address_range rest) {
  loan* pending = std::exchange(handle.pending_input, nullptr);
  if (pending->original == rest.begin && rest.size <= pending->size &&
      rest.size == within_bounds(rest.begin, rest.size) &&
      std::memcmp(pending->bytes, rest.data(), std::min(rest.size, input_lookahead)) == 0) {
    pending->is.carried_over = true;
    pending->used = 0;
    prepend(ledger.loans, pending);
    return pending;
  }
  ledger.spare_loans.recycle(pending);
  return nullptr;
}

// Only the part from the cursor on is lent, and its loan is then the ledger's first. A parameter has no
// owner.
[[gnu::noinline]] inline library_address lend_cursor(ledger& ledger, const field& what, word pointer,
                                                     const siblings& around, loan* owner) {
  const shape& means = what.means;
  const std::size_t size = around.number(means.length.first);
  const std::size_t skipped =
      means.moves == cursor::positioned ? std::min(size, around.number(means.position)) : 0;
  const address_range rest{pointer + skipped, size - skipped};

  handle_record* handle = ledger.subject_record();
  if (handle != nullptr && needs_copy(ledger, what, rest, means.way)) {
    if (handle->pins_buffers && ledger.memory->can_reach(rest.begin)) {
      say_unguarded(ledger, what, "this handle was told that its buffers stay in place between calls");
      ledger.add(loan::type::bytes, what, owner, rest.begin, rest.size).is.written = flows_out(means.way);
      return {pointer};
    }
    if (handle->pins_buffers && !ledger.memory->view_without_copy(rest))
      return lend_pinned(ledger, what, {pointer, size}, skipped, owner);
    if (loan* pending = means.way == flow::in && handle->pending_input != nullptr
                            ? resume_input(ledger, *handle, rest)
                            : nullptr) {
      pending->what = &what;
      pending->argument = ledger.argument;
      pending->parent = owner;
      return pending->view - skipped;
    }
  }
  return lend_bytes(ledger, what, rest, means.way, owner).view - skipped;
}

[[noreturn, gnu::cold]] inline void reject_cursor(const ledger& ledger, const field& item,
                                                  const struct_versions& seen) {
  const word pointer = seen.now.pointer(item);
  if (pointer != seen.as_lent.pointer(item) && in_safe(pointer)) ledger.points_into_safe(item, pointer);
  ledger.bad_result("{} and its length no longer describe the buffer that was passed", label(item).c_str());
}

// A cursor may also end up empty, or at the rest of a buffer that a callback supplied.
[[gnu::cold]] inline word settle_moved_cursor(ledger& ledger, const loan& owner, const field& item,
                                              const struct_versions& seen) {
  const library_address pointer{seen.now.pointer(item)};
  const std::size_t left = seen.now.number(item.means.length.first);
  if (item.means.moves == cursor::advancing && item.means.way == flow::in) {
    if (!pointer && left == 0) return 0;
    const loan* source = find_in(ledger.loans, [&](const loan& each) {
      return each.is.from_callback && each.of == loan::type::bytes && each.shows(pointer) &&
             left == (each.view + each.size) - pointer;
    });
    if (source != nullptr) return source->translated(pointer);
  }
  // A call that streams one way only may use the other cursor as scratch, as inflateBack does.
  const flow streams = owner.what->means.streams;
  if (streams == flow::none || flows_meet(streams, item.means.way)) reject_cursor(ledger, item, seen);
  if (const word original = within_loan(ledger, item, pointer, seen.now, false)) return original;
  if (!ledger.memory->is_isolated()) return ledger.memory->import(item, pointer, seen.now, nullptr);
  const field& length = seen.now.fields.items[item.means.length.first];
  std::memcpy(const_cast<std::byte*>(seen.now.bytes) + length.offset, owner.before + length.offset,
              length.type.size);
  return seen.before.pointer(item);
}

// Returns the pointer that the application should see.
inline word settle_cursor(ledger& ledger, const field& item, loan& buffer, const struct_versions& seen) {
  const shape& means = item.means;
  const std::size_t capacity = seen.before.number(means.length.first),
                    left = seen.now.number(means.length.first);
  const word moved = seen.now.pointer(item) - seen.as_lent.pointer(item);
  if (means.moves == cursor::advancing) {
    if (moved > std::min(capacity, buffer.size) || left != capacity - moved)
      return settle_moved_cursor(ledger, *buffer.parent, item, seen);
    buffer.used = moved;
    return seen.before.pointer(item) + moved;
  }
  // Going back is harmless only where the library has the whole buffer.
  const std::size_t from = seen.before.number(means.position), to = seen.now.number(means.position);
  if (moved != 0 || left != capacity || (to > from && (to > capacity || to - from > buffer.size)) ||
      (to < from && buffer.copy.bytes != nullptr))
    reject_cursor(ledger, item, seen);
  buffer.used = to > from ? to - from : 0;
  return seen.before.pointer(item);
}

inline bool is_moving_parameter(const field& what) {
  return what.means.moves != cursor::none && what.name == nullptr && what.index != no_sibling;
}

// What the library moves: the position, or else the length.
inline std::size_t counter_of(const shape& means, const siblings& around) {
  return around.number(means.moves == cursor::positioned ? means.position : means.length.first);
}

[[gnu::cold, gnu::noinline]] inline library_address lend_moving_parameter(ledger& ledger, const field& what,
                                                                          word pointer,
                                                                          const siblings& around) {
  const bool has_cursor =
      what.means.behind == (what.means.moves == cursor::advancing ? indirection::through : indirection::none);
  if (!has_cursor || ledger.function == nullptr || !ledger.function->parameters.holds(what)) {
    if (is_hidden(ledger, what, pointer, what.means.way))
      ledger.refuse(what, "only a field, or a function's through(...) parameter, can be .advancing()");
    return {pointer};
  }
  const library_address view = lend_cursor(ledger, what, pointer, around, nullptr);
  store_word(ledger.loans->before, counter_of(what.means, around));
  return view;
}

// The parameter that the library has counted in is back with the application already.
[[gnu::cold, gnu::noinline]] inline void settle_moving_parameter(ledger& ledger, loan& buffer,
                                                                 const siblings& around) {
  const field& what = *buffer.what;
  const std::size_t before = load_word(buffer.before), now = counter_of(what.means, around);
  buffer.used = what.means.moves == cursor::positioned ? now - before : before - now;
  bool is_sound = buffer.used <= buffer.size;
  if (loan* slot = find_in(ledger.loans, [&](const loan& each) {
        return each.of == loan::type::slot && each.what == &what;
      })) {
    const word moved = (buffer.view + buffer.used).bits;
    is_sound &= load_word(slot->bytes) == moved;
    if (is_sound) store_word(bytes_at(slot->original), buffer.original + buffer.used);
    store_word(slot->lent, moved);
  }
  if (!is_sound)
    ledger.bad_result("{} and its length no longer describe the buffer that was passed", label(what).c_str());
}

// The library may have read further than was compared before the call.
[[gnu::noinline]] inline void verify_carried_input(const ledger& ledger, const loan& lent) {
  if (lent.used > input_lookahead && std::memcmp(lent.bytes, bytes_at(lent.original), lent.used) != 0) {
    ledger.refuse(*lent.what,
                  "the library read stale input, which was changed after an earlier call had been given it");
  }
}

// Without this, draining a large input through a small output would copy it again for every call. Null if
// there is none.
inline loan* take_pending_input(ledger& ledger) {
  loan* pending = take_from(ledger.loans, [](const loan& each) {
    return each.what->means.moves != cursor::none && !each.is.written && each.copy.bytes != nullptr &&
           (each.used != 0 || each.is.carried_over) && each.size - each.used > input_lookahead;
  });
  if (pending == nullptr) return nullptr;
  ledger.spare_loans.recycle(std::exchange(pending->next, nullptr));
  pending->original += pending->used;
  pending->view = pending->view + pending->used;
  pending->bytes += pending->used;
  pending->size -= pending->used;
  return pending;
}

}  // namespace compart::detail
#pragma GCC visibility pop
