#pragma once

#include <nlohmann/json.hpp>

#include <compart/compart.hpp>
#include <compart/live/repair_set.hpp>

// What compart status shows.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline nlohmann::json status_of(const repair& shown) {
  nlohmann::json status{{"name", shown.name},
                        {"kind", shown.kind_name()},
                        {"sha256", shown.sha256},
                        {"library", shown.library_name()},
                        {"functions", shown.function_names()}};
  if (shown.code != nullptr)
    status.update({{"build_id", shown.build_id}, {"nanoseconds_stopped", shown.code->stopped_for}});
  return status;
}

inline nlohmann::json status_of(const build& shown, const live_library& state) {
  const library_copy& copy = *shown.copy;
  using nlohmann::json;
  const auto helper_of = [&](std::size_t variant) {
    const int process =
        copy.compartment.remote != nullptr ? copy.compartment.remote->helper_process(variant) : 0;
    return process != 0 ? json(process) : json();
  };
  json variants = json::array();
  for (const variant& each :
       shown.source != nullptr ? std::span{shown.source->variants} : std::span<const variant>{})
    variants.push_back({{"name", each.name}, {"helper", helper_of(variants.size())}});
  return {{"version", shown.version},
          {"upgrade", shown.source != nullptr ? json(shown.source->name) : json()},
          {"variants", variants},
          {"backend", name_of(copy.compartment.kind)},
          {"helper", helper_of(0)},
          {"retired", copy.compartment.remote != nullptr ? copy.compartment.remote->retired_copies() : 0},
          {"takes_new_handles", state.takes_new_handles(shown)},
          {"handles", &copy != shown.owner.first_copy ? json(copy.handles.load()) : json()},
          {"poisoned", copy.has_expired()}};
}

inline nlohmann::json status_of(const library& shown, const live_library& state) {
  const library_statistics counted = stats(shown.name);
  nlohmann::json copies = nlohmann::json::array();
  for (const build& each : state.builds()) copies.push_back(status_of(each, state));
  return {{"name", shown.name},
          {"version", state.outermost().version},
          {"backend", name_of(state.outermost().copy->compartment.kind)},
          {"on_violation", violation_mode_names[static_cast<std::size_t>(shown.compartment.on_violation)]},
          {"calls", counted.calls},
          {"violations", counted.violations},
          {"bytes_copied", counted.bytes_copied},
          {"copies", copies}};
}

inline nlohmann::json process_status() {
  using nlohmann::json;
  json patches = json::array(), unloading = json::array(), libraries = json::array();
  repair_set::of_process().inspect(
      [&](const library& owner, const live_library& state, const std::vector<repair_pointer>& repairs) {
        libraries.push_back(status_of(owner, state));
        for (const repair_pointer& each : repairs) {
          patches.push_back(status_of(*each));
          patches.back()["in_force"] = state.is_in_force(*each);
        }
        for (const auto& [source, waiting_for] : state.leftovers()) {
          unloading.push_back(status_of(*source));
          unloading.back()["waiting_for"] = waiting_for;
        }
      });
  for (const repair_pointer& each : repair_set::of_process().of_program()) {
    patches.push_back(status_of(*each));
    patches.back()["in_force"] = true;
  }
  const statistics all = stats();
  return {{"pid", getpid()},
          {"build_id", program_build_id()},
          {"backend", backend_name()},
          {"calls", all.calls},
          {"violations", all.violations},
          {"nanoseconds_waiting", all.nanoseconds_waiting},
          {"libraries", libraries},
          {"patches", patches},
          {"unloading", unloading}};
}

}  // namespace compart::detail
#pragma GCC visibility pop
