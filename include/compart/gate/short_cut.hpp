#pragma once

#include <unwind.h>

#include <compart/gate/call.hpp>
#include COMPART_DETAIL_PLAIN_CALL

// For calls that need no copy: nothing lies in SAFE, and nothing replaces the function. They pass the table,
// the stack and the lock, in the way that was chosen when the slot was bound.

#pragma GCC visibility push(hidden)
namespace compart::detail {

static_assert(offsetof(thread_slot, has_fresh_handler) == arch::plain_layout::thread_has_fresh_handler &&
              offsetof(level, inner) == arch::plain_layout::level_inner &&
              offsetof(level, outer) == arch::plain_layout::level_outer &&
              offsetof(level, site) == arch::plain_layout::level_site &&
              offsetof(level, pinned) == arch::plain_layout::level_pinned &&
              offsetof(level, self) == arch::plain_layout::level_self &&
              offsetof(binding, owner) == arch::plain_layout::route_library &&
              offsetof(binding, slot_offset) == arch::plain_layout::route_slot_offset &&
              offsetof(binding, function) == arch::plain_layout::route_site &&
              offsetof(binding, counter_offset) == arch::plain_layout::route_counter &&
              offsetof(library_counters, calls) == 0 && offsetof(library, current) == 0 &&
              offsetof(slot, direct) == 0 && offsetof(wrapped_function, site) == 0);

extern "C" {

// What a crossing ends in when something more than the lock is needed.
[[gnu::used, gnu::noinline]] inline crossed compart_call_in_full(word a0, word a1, word a2, word a3, word a4,
                                                                 const wrapped_function* function) {
  const word arguments[] = {a0, a1, a2, a3, a4};
  return {call_bound(*function, arguments).first, 1};
}

[[gnu::used]] inline _Unwind_Reason_Code compart_unwind_plain(int /*version*/, _Unwind_Action actions,
                                                              _Unwind_Exception_Class /*unused*/,
                                                              _Unwind_Exception* /*unused*/,
                                                              _Unwind_Context* /*unused*/) {
  if ((actions & _UA_CLEANUP_PHASE) != 0) {
    open_key();
    abandon_call(*this_thread().innermost);
  }
  return _URC_CONTINUE_UNWIND;
}
}

// What compart_call_plain is for a key.
[[gnu::no_sanitize_address]] inline crossed cross_with_pages_locked(word a0, word a1, word a2, word a3,
                                                                    word a4, const binding* bound) {
  if (!inside_library() && !this_thread().has_fresh_handler) {
    open_key();
    call_scope scope{bound->function->site};
    level& frame = scope.frame();
    const library& owner = *bound->owner.load(std::memory_order_relaxed);
    if (void* target = pin(frame, owner, bound->index).direct) {
      frame.counters[owner.compartment.index].calls.add(1);
      word* values = argument_area_of(frame).values;
      values[0] = a0, values[1] = a1, values[2] = a2, values[3] = a3, values[4] = a4;
      return {scope.returning(run_with_pages_locked(frame, bound->function->type, target)).first, 0};
    }
    scope.returning({});
  }
  return compart_call_in_full(a0, a1, a2, a3, a4, bound->function);
}

// Null if every call needs the whole path.
inline crossing crossing_for(const compartment& library, const signature& type) {
  if (isolates(library.kind)) return library.backend->short_cut_for(type);
  if (library.fails_calls()) return nullptr;
  if (library.kind == backend_kind::mprotect) return cross_with_pages_locked;
  return library.kind == backend_kind::pkey
             ? reinterpret_cast<crossing>(reinterpret_cast<void*>(arch::compart_call_plain))
             : nullptr;
}

// The structs of a streaming call, in which the library is expected only to move its cursors. This recognises
// that case and decides nothing else: whatever is unusual goes to the marshaller.
class watched_structs {
 public:
  // False if the call needs the whole path.
  bool watch(const wrapped_function& function, const word* values) {
    const field_list& parameters = function.type.parameters;
    for (word left = parameters.pointers; left != 0; left &= left - 1) {
      const shape& means = parameters.items[lowest_bit(left)].means;
      const word pointer = values[lowest_bit(left)];
      if (in_safe(pointer) || (means.is == kind::handle && find_handle(pointer) != nullptr)) return false;
      if (pointer == 0 || !means.has_record || means.layout->library_owned) continue;
      snapshot& taken = snapshots_[count_++];
      taken.type = means.layout;
      taken.place = bytes_at(pointer);
      std::memcpy(taken.before, taken.place, taken.type->size);
      if (!needs_no_loans(taken, function.site.compartment().code)) return false;
    }
    return true;
  }

  [[nodiscard]] bool changed_as_usual() const {
    for (const snapshot& each : std::span{snapshots_, count_}) {
      const outline& fields = each.type->outlined;
      word changes = 0;
      for (std::uint32_t left = fields.fixed; left != 0; left &= left - 1)
        changes |= word_in(each.before, lowest_bit(left)) ^ word_in(each.place, lowest_bit(left));
      for (std::size_t index = 0; index < fields.cursor_count; ++index) {
        if (!moved_as_usual(fields.cursors[index], each)) return false;
      }
      if (changes != 0) return false;
    }
    return true;
  }

  // Makes the loans that the call would have had, so that the marshaller can judge it.
  [[gnu::cold, gnu::noinline, gnu::no_sanitize_address]] void settle_in_full(const wrapped_function& function,
                                                                             const word* values,
                                                                             word result) {
    const os::errno_keeper keeper;
    call_scope scope{function.site};
    ledger& ledger = open_ledger(scope.frame(), function.type, caller::application, values);
    const local_memory memory{ledger, function.site.compartment().code, false};
    swap_with_structs();
    lend_arguments(ledger, argument_area_of(scope.frame()).values);
    swap_with_structs();
    {
      const suspecting library{scope.frame(), &scope.frame()};
      settle(ledger, extended({result, 0}, function.type.result));
    }
    ledger.close();
    scope.returning({});
  }

 private:
  struct snapshot {
    const record* type;
    std::byte* place;
    alignas(word) std::byte before[largest_record];
  };

  static word word_in(const std::byte* bytes, unsigned index) {
    return load_word(bytes + index * sizeof(word));
  }

  static bool needs_no_loans(const snapshot& taken, address_range library_code) {
    for (std::uint32_t left = taken.type->outlined.pointers; left != 0; left &= left - 1) {
      if (in_safe(word_in(taken.before, lowest_bit(left)))) return false;
    }
    for (std::uint32_t left = taken.type->outlined.hooks; left != 0; left &= left - 1) {
      if (const word hook = word_in(taken.before, lowest_bit(left));
          hook != 0 && !library_code.contains(hook))
        return false;
    }
    return true;
  }

  static bool moved_as_usual(const outline::cursor_place& cursor, const snapshot& seen) {
    const auto number = [&](const std::byte* bytes, std::size_t offset) {
      return load_integer(bytes + offset, {.is = type_facts::category::integer, .size = cursor.number_size});
    };
    const word start = load_word(seen.before + cursor.pointer),
               moved = load_word(seen.place + cursor.pointer) - start;
    const word capacity = number(seen.before, cursor.length), left = number(seen.place, cursor.length);
    if (cursor.moves == cursor::positioned)
      return moved == 0 && left == capacity && number(seen.place, cursor.position) <= capacity;
    return moved <= capacity && left == capacity - moved && (start != 0 || moved == 0);
  }

  void swap_with_structs() {
    for (snapshot& each : std::span{snapshots_, count_})
      std::swap_ranges(each.before, each.before + each.type->size, each.place);
  }

  std::size_t count_ = 0;
  snapshot snapshots_[most_watched_records];
};

// For a function with handles or structs, whose arguments cannot be judged by their addresses alone.
[[gnu::noinline]] inline word cross_watching(word a0, word a1, word a2, word a3, word a4,
                                             const binding* bound) {
  const word values[] = {a0, a1, a2, a3, a4};
  watched_structs structs;
  if (inside_library() || (open_key(), !structs.watch(*bound->function, values)))
    return compart_call_in_full(a0, a1, a2, a3, a4, bound->function).result;
  const crossed made = bound->cross.load(std::memory_order_relaxed)(a0, a1, a2, a3, a4, bound);
  if (made.is_settled == 0 && !structs.changed_as_usual()) [[unlikely]]
    structs.settle_in_full(*bound->function, values, made.result);
  return made.result;
}

}  // namespace compart::detail
#pragma GCC visibility pop
