#pragma once

#include <nlohmann/json.hpp>

#include <compart/control/origin.hpp>
#include <compart/control/totals.hpp>

// What compart status shows.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constexpr int status_format = 1;

inline nlohmann::json status_of(const repair& shown) {
  nlohmann::json status{
      {"name", shown.name}, {"kind", shown.kind_name()},       {"sha256", shown.sha256},
      {"path", shown.path}, {"library", shown.library_name()}, {"functions", shown.function_names()}};
  if (shown.code != nullptr)
    status.update({{"build_id", shown.build_id}, {"nanoseconds_stopped", shown.code->stopped_for}});
  return status;
}

inline nlohmann::json status_in_force(const repair& shown, bool is_in_force, const std::string& skipped) {
  using nlohmann::json;
  json status = status_of(shown);
  const bool is_counted = shown.counts != nullptr;
  status.update(
      {{"in_force", is_in_force},
       {"skipped", skipped.empty() ? json() : json(skipped)},
       {"calls", is_counted ? json(shown.counts->sum()) : json()},
       {"total_calls", is_counted ? json(process_totals::of_process().calls_to_patch(shown.name)) : json()}});
  return status;
}

// An upgrade was loaded from memory, so its file no longer matters.
inline nlohmann::json origin_of(const build& shown) {
  nlohmann::json origin = shown.source != nullptr || shown.owner.soname == nullptr
                              ? nlohmann::json{{"path", shown.source != nullptr ? shown.source->path : ""},
                                               {"replaced_on_disk", false}}
                              : origin_of(os::module_containing(shown.owner.compartment.code.data()));
  origin["build_id"] = shown.build_id;
  return origin;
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
  json status{{"version", shown.version},
              {"upgrade", shown.source != nullptr ? json(shown.source->name) : json()},
              {"variants", variants},
              {"backend", name_of(copy.compartment.kind)},
              {"helper", helper_of(0)},
              {"retired", copy.compartment.remote != nullptr ? copy.compartment.remote->retired_copies() : 0},
              {"takes_new_handles", state.takes_new_handles(shown)},
              {"handles", &copy != shown.owner.first_copy ? json(copy.handles.load()) : json()},
              {"poisoned", copy.has_expired()}};
  status.update(origin_of(shown));
  return status;
}

inline nlohmann::json status_of(const library& shown, const live_library& state) {
  const library_statistics counted = stats(shown.name);
  nlohmann::json copies = nlohmann::json::array();
  for (const build& each : state.builds()) copies.push_back(status_of(each, state));
  nlohmann::json status{
      {"name", shown.name},
      {"version", state.outermost().version},
      {"backend", name_of(state.outermost().copy->compartment.kind)},
      {"on_violation", violation_mode_names[static_cast<std::size_t>(shown.compartment.on_violation)]},
      {"calls", counted.calls},
      {"violations", counted.violations},
      {"bytes_copied", counted.bytes_copied},
      {"copies", copies}};
  status.update(origin_of(state.outermost()));
  return status;
}

inline nlohmann::json process_status() {
  using nlohmann::json;
  process_totals& totals = process_totals::of_process();
  totals.add_own_calls();
  json patches = json::array(), unloading = json::array(), libraries = json::array();
  repair_set::of_process().inspect(
      [&](const library& owner, const live_library& state, const std::vector<repair_pointer>& repairs) {
        libraries.push_back(status_of(owner, state));
        for (const repair_pointer& each : repairs) {
          patches.push_back(
              status_in_force(*each, state.is_in_force(*each), repair_set::why_skipped(*each, state)));
        }
        for (const auto& [source, waiting_for] : state.leftovers()) {
          unloading.push_back(status_of(*source));
          unloading.back()["waiting_for"] = waiting_for;
        }
      });
  for (const repair_pointer& each : repair_set::of_process().of_program()) {
    patches.push_back(status_in_force(*each, true, ""));
  }
  const statistics all = stats();
  json status{{"format", status_format},
              {"pid", getpid()},
              {"totals", totals.as_json()},
              {"last_violations", totals.last_violations()},
              {"build_id", program_build_id()},
              {"backend", backend_name()},
              {"calls", all.calls},
              {"violations", all.violations},
              {"nanoseconds_waiting", all.nanoseconds_waiting},
              {"libraries", libraries},
              {"patches", patches},
              {"unloading", unloading}};
  status.update(origin_of(os::program_module()));
  return status;
}

}  // namespace compart::detail
#pragma GCC visibility pop
