#pragma once

#include <compart/handles/registry.hpp>
#include <compart/runtime/private_memory.hpp>
#include <compart/table/table.hpp>

// Which copy of its library owns each handle. One with no route belongs to the first.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct recipe;

struct route : registry_entry {
  library_copy* copy = nullptr;
  recipe* made_from = nullptr;      // if it can be made again in another copy
  std::atomic<route*> next_twin{};  // the same, made again; these are in no registry
};

inline entry_tag route_tag(const library& owner) { return static_cast<entry_tag>(owner.compartment.index); }

inline route* listed_route(const library& owner, word handle) {
  return static_cast<route*>(process().routes->find(handle, route_tag(owner)));
}

// A handle that is being destroyed is out of the registry, since its address may be given out again at once.
inline route* find_route(const library& owner, word handle) {
  route* found = listed_route(owner, handle);
  for (const level* each = this_thread().innermost; found == nullptr && each != nullptr; each = each->outer) {
    if (each->ending != nullptr && each->ending->address == handle && each->ending->tag == route_tag(owner))
      found = each->ending;
  }
  return found;
}

inline route& make_route(const library& owner, word handle, library_copy& copy) {
  auto* made = make_private<route>();
  made->address = handle;
  made->tag = route_tag(owner);
  made->copy = &copy;
  ++copy.handles;
  return *made;
}

}  // namespace compart::detail
#pragma GCC visibility pop
