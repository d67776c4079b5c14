#pragma once

#include <compart/marshal/handle.hpp>

// Arguments that are `synced`: which set of twins each belongs to, and when a call's sets cross.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A library in the same address space passes its own memory, and its callbacks stay inside.
inline bool needs_twins(ledger& ledger) {
  if (ledger.made_by == caller::application || ledger.memory->is_isolated()) return true;
  for (const used_handle& each : ledger.handles()) {
    if (each.record != nullptr && each.record->twins != nullptr && each.what->means.is_synced)
      os::die(
          "{} is called with SAFE locked for a handle that the application made. Hold a "
          "compart::safe_access.",
          site_of(ledger.frame).function);
  }
  return false;
}

[[gnu::cold, gnu::noinline]] inline twin_set& twins_for(ledger& ledger, const field& what, bool is_lasting) {
  used_handle* owner = what.means.is == kind::handle ? ledger.handle_in(what)
                       : is_lasting                  ? ledger.subject()
                                                     : nullptr;
  // A struct that no call has made into a handle may be passed all the same, as to be destroyed.
  if (owner != nullptr && what.means.is == kind::handle && owner->record == nullptr &&
      owner != &ledger.created)
    owner = nullptr;
  twin_set*& set = owner != nullptr ? record_of(ledger, *owner).twins : ledger.twins;
  if (set == nullptr) set = ledger.memory->make_twins(what);
  return *set;
}

[[gnu::cold, gnu::noinline]] inline library_address lend_synced(ledger& ledger, const field& what,
                                                                word pointer, const siblings& around) {
  if (!needs_twins(ledger)) return is_hidden(ledger, what, pointer, flow::both), library_address{pointer};
  const bool is_lasting = what.means.is_kept || ledger.argument->means.is == kind::handle;
  return twins_for(ledger, what, is_lasting).lend(ledger, what, pointer, around);
}

// Calls visit(set, the description of its handle or null).
template <class Visit>
void for_each_twin_set(ledger& ledger, Visit visit) {
  const auto of_handle = [&](const used_handle& used) {
    if (used.record != nullptr && used.record->twins != nullptr)
      visit(*used.record->twins, &used.what->means);
  };
  of_handle(ledger.created);
  for (const used_handle& each : ledger.handles()) of_handle(each);
  if (ledger.twins != nullptr) visit(*ledger.twins, nullptr);
}

[[gnu::cold, gnu::noinline]] inline word accept_synced(ledger& ledger, const field& what,
                                                       library_address pointer, const siblings& around) {
  if (!needs_twins(ledger)) return pointer.bits;
  if (what.means.is != kind::handle)
    return twins_for(ledger, what, true).accept(ledger, what, pointer, around);
  word found = 0;
  for_each_twin_set(ledger, [&](const twin_set& set, const shape*) {
    found |= found == 0 ? set.handle_at(pointer, *what.means.layout) : 0;
  });
  if (found == 0) ledger.bad_result("{} is a handle that the call was not given", label(what).c_str());
  return found;
}

// Once the arguments have been lent: what their handles keep.
[[gnu::noinline]] inline void push_kept_twins(ledger& ledger) {
  for (const used_handle& each : ledger.handles()) {
    const shape& means = each.what->means;
    if (!means.is_synced && flows_out(means.streams) && each.record != nullptr &&
        each.record->twins != nullptr)
      each.record->twins->push_kept(ledger);
    const handle_record* other = means.other_handle != nullptr
                                     ? find_handle(address_of(means.other_handle({ledger.values, 0})))
                                     : nullptr;
    if (other != nullptr && other->twins != nullptr && !other->is_poisoned()) other->twins->push_kept(ledger);
  }
}

// The description of a handle in a callback of this type.
inline const shape* handle_in_callback(const signature& type) {
  static constexpr shape none;
  const field* handle = type.find_handle([](const shape&) { return true; });
  return handle != nullptr ? &handle->means : &none;
}

// `callback` is the one that is about to run, or null once the call has returned.
[[gnu::noinline]] inline void pull_twins(ledger& ledger, const signature* callback) {
  for_each_twin_set(ledger, [&](twin_set& set, const shape* use) {
    set.pull(ledger, use, callback != nullptr ? handle_in_callback(*callback) : nullptr);
  });
}

[[gnu::noinline]] inline void push_twins_after(ledger& ledger, const signature& callback) {
  for_each_twin_set(
      ledger, [&](twin_set& set, const shape* use) { set.push(ledger, use, handle_in_callback(callback)); });
}

// Before the library's changes are pulled, since it has freed these.
[[gnu::noinline]] inline void end_what_lasts_until_reset(ledger& ledger, word result) {
  for (const used_handle& each : ledger.handles()) {
    const shape& means = each.what->means;
    if (means.part != role::resets || means.survives(result) || each.record == nullptr ||
        ledger.function->failed(result))
      continue;
    if (each.record->twins != nullptr) each.record->twins->reset();
    ledger.memory->reset_handle(*each.record);
  }
}

}  // namespace compart::detail
#pragma GCC visibility pop
