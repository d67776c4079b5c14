#include "status_text.hpp"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include "asking.hpp"

namespace compart::cli {
namespace {

using nlohmann::json;

std::string quoted_in(const json& object, const char* key) {
  return fmt::format("{:?}", object.at(key).get<std::string>());
}

const char* note_on_file(const json& loaded) {
  return loaded.at("replaced_on_disk") == true ? ", which has since been REPLACED on disk" : "";
}

std::string origin_of(const json& library) {
  const std::string build = text_in(library, "build_id");
  return fmt::format("from {}{}, {}", quoted_in(library, "path"), note_on_file(library),
                     build.empty() ? "with no build ID" : "build " + build);
}

void show_repair(const json& repair) {
  std::vector<std::string> functions;
  for (const json& each : repair.at("functions")) functions.push_back(as_plain_text(each.get<std::string>()));
  const json skipped = repair.value("skipped", json()), calls = repair.value("total_calls", json());
  fmt::print("{} {} of {}{}: {}, sha256 {}\n", text_in(repair, "kind"), quoted_in(repair, "name"),
             text_in(repair, "library"),
             functions.empty() ? "" : fmt::format(" ({})", fmt::join(functions, ", ")),
             repair.at("in_force").get<bool>() ? "in force" : "not in force for new handles",
             text_in(repair, "sha256"));
  if (skipped.is_string()) fmt::print("  SKIPPED: {}\n", text_in(repair, "skipped"));
  if (calls.is_number())
    fmt::print("  {} {} reached it\n", calls.dump(), calls == 1 ? "call has" : "calls have");
}

void show_totals(const json& status) {
  const json &totals = status.at("totals"), &trial = status.at("trial");
  fmt::print("with all workers, also those that have ended: {} calls, {} violations, {} crashes\n",
             text_in(totals, "calls"), text_in(totals, "violations"), text_in(totals, "crashes"));
  for (const json& each : status.at("last_violations")) {
    fmt::print("  {:%FT%TZ} in process {}, {}:{}: {}\n", fmt::gmtime(each.at("time").get<std::time_t>()),
               text_in(each, "pid"), text_in(each, "library"), text_in(each, "function"),
               text_in(each, "description"));
  }
  if (!trial.is_null())
    fmt::print("trial of {}: {}{}\n", quoted_in(trial, "name"), text_in(trial, "state"),
               trial.at("state") == "running" ? "" : ": " + text_in(trial, "reason"));
}

void show_library(const json& library) {
  const std::string version = text_in(library, "version");
  fmt::print("library {}{}{}: {}, {} on a violation, {} calls, {} violations\n", text_in(library, "name"),
             version.empty() ? "" : " ", version, text_in(library, "backend"),
             text_in(library, "on_violation"), text_in(library, "calls"), text_in(library, "violations"));
  if (!library.value("path", "").empty()) fmt::print("  {}\n", origin_of(library));
  for (const json& each : library.at("copies")) {
    // A process of an earlier release does not say.
    if (const auto retired = each.value("retired", 0U); retired != 0)
      fmt::print("  sealed copies that finish their handles after a violation: {}\n", retired);
  }
  if (library.at("copies").size() == 1) return;
  for (const json& each : library.at("copies")) {
    fmt::print("  copy {} from {}: {}, {}{}\n", text_in(each, "version"),
               each.at("upgrade").is_null() ? "the loader" : quoted_in(each, "upgrade"),
               text_in(each, "backend"),
               each.at("takes_new_handles").get<bool>() ? "takes new handles"
               : each.at("poisoned").get<bool>()        ? "its handles are poisoned"
                                                        : "finishes its handles",
               each.at("handles").is_null() ? "" : ", " + text_in(each, "handles") + " open");
    for (const json& variant : each.at("variants")) {
      fmt::print("    variant {}: {}\n", quoted_in(variant, "name"),
                 variant.at("helper").is_null() ? "starts with the next call"
                                                : "process " + text_in(variant, "helper"));
    }
  }
}

void show_worker(const json& worker) {
  if (worker.contains("error"))
    return fmt::print("worker {}: {}\n", text_in(worker, "pid"), text_in(worker, "error"));
  std::vector<std::string> names;
  for (const json& each : worker.at("patches")) names.push_back(", " + quoted_in(each, "name"));
  fmt::print("worker {}: {} calls, {} violations{}\n", text_in(worker, "pid"), text_in(worker, "calls"),
             text_in(worker, "violations"), fmt::join(names, ""));
  for (const json& each : worker.at("workers")) show_worker(each);
}

}  // namespace

void print_status(pid_t process, const json& status) {
  fmt::print(
      "process {}: {}, {}\n", process, text_in(status, "backend"),
      status.at("signatures_required").get<bool>() ? "signed patches only" : "unsigned patches allowed");
  if (status.at("pid") != process)
    fmt::print("It is process {} in its own PID namespace, and the PIDs below are from there.\n",
               text_in(status, "pid"));
  if (const std::string build = text_in(status, "build_id"); !build.empty())
    fmt::print("build ID {}\n", build);
  if (status.contains("path")) fmt::print("program {}{}\n", quoted_in(status, "path"), note_on_file(status));
  for (const json& each : status.at("libraries")) show_library(each);
  for (const json& each : status.at("patches")) show_repair(each);
  for (const json& each : status.at("unloading"))
    fmt::print("unloading {} waits for {}\n", quoted_in(each, "name"), text_in(each, "waiting_for"));
  for (const json& each : status.at("workers")) show_worker(each);
  if (status.contains("totals")) return show_totals(status);
  fmt::print(
      "It is from an earlier release of compart, which does not give paths, totals or the calls of "
      "patches.\n");
}

}  // namespace compart::cli
