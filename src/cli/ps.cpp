#include "ps.hpp"

#include <fmt/ranges.h>

#include <compart/control/client.hpp>
#include <future>
#include <map>
#include <thread>

#include "asking.hpp"

namespace compart::cli {
namespace {

using nlohmann::json;

constexpr int list_format = 1;
constexpr std::chrono::milliseconds patience{600};

json fields_of(const json& objects, std::initializer_list<const char*> keys) {
  json all = json::array();
  for (const json& each : objects) {
    json& kept = all.emplace_back();
    // A process of an earlier release does not have them all.
    for (const char* key : keys) kept[key] = each.value(key, json());
  }
  return all;
}

bool is_callers_concern(const process_facts& process) { return geteuid() == 0 || geteuid() == process.user; }

std::optional<json> summary_of_error(const process_facts& process, const std::exception& error) {
  if (!is_callers_concern(process)) return std::nullopt;
  return json{{"state", "failed"}, {"error", error.what()}};
}

// What is shown of it, or nothing if it has no socket, or is not the caller's to ask.
std::optional<json> summary_of(const process_facts& process) try {
  const std::optional<json> status = ask_process(process, "", {.command = "status", .is_alone = true}, 2);
  if (!status) return std::nullopt;
  return json{
      {"state", "running"},
      {"libraries", fields_of(status->at("libraries"), {"name", "version", "backend", "path", "build_id",
                                                        "replaced_on_disk", "copies"})},
      {"patches",
       fields_of(status->at("patches"), {"name", "kind", "library", "sha256", "in_force", "skipped"})},
      {"violations", status->at("violations")},
      {"total_violations", status->contains("totals") ? status->at("totals").at("violations") : json()},
      {"trial", status->value("trial", json())}};
} catch (const detail::socket_of_another& error) {
  // A worker has its parent's variables.
  return process.is_fork ? std::nullopt : summary_of_error(process, error);
} catch (const std::system_error& error) {
  const bool is_forbidden =
      error.code() == std::errc::permission_denied || error.code() == std::errc::operation_not_permitted;
  return is_forbidden ? std::nullopt : summary_of_error(process, error);
} catch (const std::exception& error) {
  // A server's refusal is only a text, in every release.
  return std::string_view{error.what()}.starts_with("only root") ? std::nullopt
                                                                 : summary_of_error(process, error);
}

json processes_with_summaries() {
  const std::vector<process_facts> processes = processes_with_control_thread();
  const auto deadline = std::chrono::steady_clock::now() + patience;
  std::map<pid_t, std::future<std::optional<json>>> answers;
  for (const process_facts& each : processes) {
    if (each.is_stopped) continue;
    std::packaged_task<std::optional<json>()> task{[each] { return summary_of(each); }};
    answers[each.id] = task.get_future();
    std::thread{std::move(task)}.detach();
  }
  std::map<pid_t, json> shown;
  for (const process_facts& each : processes) {
    std::optional<json> summary;
    if (!each.is_stopped && answers[each.id].wait_until(deadline) == std::future_status::ready) {
      summary = answers[each.id].get();
    } else if (is_callers_concern(each)) {
      summary = json{{"state", each.is_stopped ? "stopped" : "slow"}};
    }
    if (summary) shown[each.id] = *summary;
  }

  // A worker has a socket of its own only if its parent's has the usual name.
  const std::function<json(const process_facts&)> with_workers = [&](const process_facts& parent) {
    json made{{"pid", parent.id},
              {"command", parent.command},
              {"state", "through its parent"},
              {"workers", json::array()}};
    if (shown.contains(parent.id)) made.update(shown[parent.id]);
    for (const process_facts& each : processes) {
      if (each.is_fork && each.parent == parent.id) made["workers"].push_back(with_workers(each));
    }
    return made;
  };
  const std::function<bool(const process_facts&)> is_under_another = [&](const process_facts& child) {
    const auto parent = std::ranges::find(processes, child.parent, &process_facts::id);
    return child.is_fork && parent != processes.end() &&
           (shown.contains(parent->id) || is_under_another(*parent));
  };
  json all = json::array();
  for (const process_facts& each : processes) {
    if (shown.contains(each.id) && !is_under_another(each)) all.push_back(with_workers(each));
  }
  return all;
}

std::string libraries_of(const json& process) {
  std::vector<std::string> all;
  for (const json& each : process.at("libraries")) {
    std::string notes = text_in(each, "backend");
    if (each.at("replaced_on_disk") == true) notes += ", replaced on disk";
    for (const json& copy : each.at("copies")) {
      if (copy.at("takes_new_handles") == false && copy.at("handles").is_number() && copy.at("handles") != 0)
        notes += fmt::format(", {} handles on {}", text_in(copy, "handles"), text_in(copy, "version"));
    }
    all.push_back(fmt::format("{} {} ({})", text_in(each, "name"), text_in(each, "version"), notes));
  }
  return all.empty() ? "-" : fmt::format("{}", fmt::join(all, ", "));
}

std::string repairs_of(const json& process) {
  std::vector<std::string> all;
  for (const json& each : process.at("patches")) {
    const json& trial = process.at("trial");
    const bool is_on_trial =
        trial.is_object() && trial.at("state") == "running" && trial.at("name") == each.at("name");
    all.push_back(text_in(each, "name") + (each.at("skipped").is_string() ? " (SKIPPED: not in force)"
                                           : each.at("in_force") == false ? " (not in force)"
                                           : is_on_trial                  ? " (on trial)"
                                                                          : ""));
  }
  return all.empty() ? "-" : fmt::format("{}", fmt::join(all, ", "));
}

using row = std::array<std::string, 5>;

void add_rows(const json& process, const std::string& indent, std::vector<row>& rows) {
  const std::string command =
      fmt::format("{}", fmt::join(process.at("command").get<std::vector<std::string>>(), " "));
  row& added =
      rows.emplace_back(row{indent + text_in(process, "pid"), "?", "(" + text_in(process, "state") + ")", "?",
                            as_plain_text(command.substr(0, 200))});
  try {
    if (process.at("state") == "running") {
      const bool has_total = indent.empty() && !process.at("total_violations").is_null();
      added = {added[0], text_in(process, has_total ? "total_violations" : "violations"),
               libraries_of(process), repairs_of(process), added[4]};
    }
  } catch (const json::exception&) {
    added[2] = "(its answer makes no sense)";
  }
  for (const json& each : process.at("workers")) add_rows(each, indent + "  ", rows);
}

void print_table(const json& processes) {
  std::vector<row> rows{{"PID", "VIOLATIONS", "LIBRARIES", "REPAIRS", "COMMAND"}};
  for (const json& each : processes) add_rows(each, "", rows);
  std::array<std::size_t, 4> widths{};
  for (const row& each : rows) {
    for (std::size_t column = 0; column < widths.size(); ++column)
      widths[column] = std::max(widths[column], each[column].size());
  }
  for (const row& each : rows) {
    for (std::size_t column = 0; column < widths.size(); ++column)
      fmt::print("{:<{}}  ", each[column], widths[column]);
    fmt::print("{}\n", each.back());
  }
}

}  // namespace

void list_processes(bool as_json) {
  // Each is asked at the same time as all others.
  rlimit descriptors = detail::os::limit_on(RLIMIT_NOFILE);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
  const json processes = processes_with_summaries();
  if (as_json) {
    fmt::print("{}\n", json{{"format", list_format}, {"processes", processes}}.dump(
                           2, ' ', true, json::error_handler_t::replace));
  } else {
    print_table(processes);
  }
  // Threads may still be waiting for the slow ones.
  std::quick_exit(std::fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

}  // namespace compart::cli
