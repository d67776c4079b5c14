#pragma once

#include <compart/gate/call.hpp>
#include <compart/table/routes.hpp>

// The application calls a function that the library has put in a struct. That passes the gate too.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A program may pass a copy of the handle's struct, as netpbm does. That leads to the same methods.
[[gnu::cold]] inline word handle_behind_copy(const field& what, word copy, const char* function) {
  for (std::size_t offset = 0; offset + sizeof(word) <= what.means.layout->size; offset += sizeof(word)) {
    if (const handle_alias* methods = find_alias(load_word(bytes_at(copy + offset)))) return methods->handle;
  }
  os::die("{} was called with a struct that is neither one of the library's handles nor a copy of one.",
          function);
}

[[gnu::noinline, gnu::no_sanitize_address]] inline result_words call_method(const void* entry,
                                                                            const word* passed) {
  const auto& method = *static_cast<const callback_registry::entry*>(entry);
  // It goes by the library and slot of the function that showed it.
  wrapped_function function = *method.method.shown_in;
  function.site = method.method.site;
  function.type = *method.type;
  const library& owner = *function.bound->owner.load(std::memory_order_acquire);
  if (this_thread().has_fresh_handler) prepare_call_from_handler(function.site);

  call_scope scope{method.method.site};
  scope.frame().counters[owner.compartment.index].calls.add(1);
  const slot& pinned = pin(scope.frame(), owner, function.bound->index);
  const library_copy* copy = owner.first_copy;
  word arguments[most_parameters];
  std::copy_n(passed, function.type.parameters.count, arguments);
  for_each_handle(function.type, passed, caller::application, [&](const field& item, word address) {
    if (item.means.is_synced && find_handle(address) == nullptr)
      address = arguments[item.index] = handle_behind_copy(item, address, function.site.function);
    if (const route* known = find_route(owner, address)) copy = known->copy;
  });
  const compartment& place = copy->compartment;
  // A function that a diff has brought is in no copy.
  const auto has_it = [&](const destination& each) {
    return each.copy->compartment.code.contains(method.function);
  };
  const bool is_another_copys =
      !place.code.contains(method.function) && std::ranges::any_of(pinned.destinations, has_it);
  if (method.method.is_isolated ? place.remote == nullptr : place.remote != nullptr || is_another_copys)
    os::die("{}:{} was called for a handle of another copy of the library.", owner.name,
            function.site.function);
  return scope.returning(call_library(
      scope.frame(),
      {function, place, pinned, SIZE_MAX, caller::application, bytes_at(method.function), method.type},
      arguments));
}

}  // namespace compart::detail
#pragma GCC visibility pop
