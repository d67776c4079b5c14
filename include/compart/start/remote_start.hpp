#pragma once

#include <compart/backend/remote.hpp>
#include <compart/runtime/helpers.hpp>
#include <compart/table/registry.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Loads the plug-in, which tries a helper's confinement first. Null on failure. No mutex of ours may be held.
[[gnu::cold]] inline const remote_services* start_remote_services(os::line& problem) {
  std::atomic<const remote_services*>& services = process().libraries->remote;
  if (services != nullptr) return services;
  void* start = plug_in_function("compart-remote.so", "compart_start_remote", problem);
  return start != nullptr ? services = reinterpret_cast<const remote_services* (*)(os::line&)>(start)(problem)
                          : nullptr;
}

}  // namespace compart::detail
#pragma GCC visibility pop
