#pragma once

#include <compart/live/build.hpp>

// Whether code that is out of the table may go.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct obstacle {
  std::string what;  // empty if there is none
  bool is_for_good = false;

  static obstacle for_good(const char* reason) {
    return {fmt::format("the end of the process: {}", reason), true};
  }
};

// Through any slot, since a library may have stored a pointer to the code for the length of a call.
inline bool is_reachable(const library& owner, table_span tables) {
  const os::locked lock{process().libraries->mutex};
  if (!reclaim_tables()) return true;
  for (const retired_table* each = process().libraries->retired; each != nullptr; each = each->next) {
    const table& old = *each->old;
    if (old.owner == &owner && old.generation >= tables.first && old.generation < tables.end) return true;
  }
  return false;
}

[[gnu::no_sanitize_address, gnu::no_sanitize_thread]] inline bool holds_pointer(address_range memory,
                                                                                address_range target) {
  for (word place = round_up(memory.begin, sizeof(word)); place + sizeof(word) <= memory.end();
       place += sizeof(word)) {
    if (target.contains(*reinterpret_cast<const volatile word*>(place))) return true;
  }
  return false;
}

// In its own data, or in the libraries' heap.
inline bool is_stored_by_library(const layer& patch, const image& code) {
  bool found = false;
  const auto search = [&](address_range memory) { found = found || holds_pointer(memory, code.range); };
  os::module_containing(patch.on->copy->compartment.code.data()).for_each_writable_segment(search);
  process().library_blocks->for_each_live_block(search);
  return found;
}

inline bool takes_only_inputs(const repair::function& function) {
  bool only_inputs = function.type->result.type.is != type_facts::category::pointer;
  function.type->parameters.for_each_pointer(
      [&](const field& item) { only_inputs &= item.means.way == flow::in; });
  return only_inputs;
}

inline bool has_threads(const library& owner) {
  bool found = false;
  for_each_level([&](const level& each) {
    const call_site* site = each.site;
    found |= each.depth == 0 && site != nullptr && &site->compartment() == &owner.compartment;
  });
  return found;
}

inline obstacle unload_unless_handed_out(image& code) {
  if (code.is_handed_out()) return obstacle::for_good("the application was given a pointer into it");
  if (code.unload()) return {};
  return {"the loader, which keeps a file that has a unique symbol or a thread_local with a destructor",
          true};
}

inline constexpr char unseen_results[] = "with no back end, nothing checks what the application was given";
inline constexpr char call_in_progress[] = "a call that began while it was in force";

inline obstacle try_to_unload(layer& patch) {
  const repair& source = *patch.source;
  if (is_reachable(*source.owner, patch.tables)) return {call_in_progress};
  // A helper decides for itself.
  if (source.is == repair::kind::python || patch.on->copy->compartment.remote != nullptr) return {};
  auto& code = static_cast<image&>(*patch.code);
  if (source.is == repair::kind::splice) return obstacle::for_good("any handle may point to its tables");
  if (source.owner->soname == nullptr) return obstacle::for_good("the application may point to it");
  if (code.starts_threads) return obstacle::for_good("it may have started threads");
  if (!patch.on->copy->compartment.is_protected() &&
      !std::ranges::all_of(source.functions, takes_only_inputs))
    return obstacle::for_good(unseen_results);
  if (is_stored_by_library(patch, code)) return {"the library to drop a pointer into it"};
  return unload_unless_handed_out(code);
}

// It has no handles and no layers left.
inline obstacle try_to_unload(build& old) {
  if (is_reachable(old.owner, old.tables)) return {call_in_progress};
  if (old.code == nullptr) return {};
  if (!old.copy->compartment.is_protected()) return obstacle::for_good(unseen_results);
  if (old.code->starts_threads && has_threads(old.owner)) return {"threads that the library started"};
  return unload_unless_handed_out(*old.code);
}

}  // namespace compart::detail
#pragma GCC visibility pop
