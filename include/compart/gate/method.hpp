#pragma once

#include <compart/gate/call.hpp>
#include <compart/table/routes.hpp>

// The application calls a function that the library has put in a struct. That passes the gate too.

#pragma GCC visibility push(hidden)
namespace compart::detail {

[[gnu::noinline, gnu::no_sanitize_address]] inline result_words call_method(const void* entry,
                                                                            const word* arguments) {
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
  for_each_handle(function.type, arguments, caller::application, [&](const field&, word address) {
    if (const route* known = find_route(owner, address)) copy = known->copy;
  });
  const compartment& place = copy->compartment;
  if (method.method.is_isolated ? place.remote == nullptr
                                : place.remote != nullptr || !place.code.contains(method.function))
    os::die("{}:{} was called for a handle of another copy of the library.", owner.name,
            function.site.function);
  return scope.returning(call_library(
      scope.frame(),
      {function, place, pinned, SIZE_MAX, caller::application, bytes_at(method.function), method.type},
      arguments));
}

}  // namespace compart::detail
#pragma GCC visibility pop
