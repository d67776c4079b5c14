#include "remote.hpp"

#include <cmath>
#include <compart/control/client.hpp>
#include <compart/control/requests.hpp>
#include <csignal>
#include <fstream>

#include "../preload/other_layout.hpp"

namespace compart::cli {
namespace {

using detail::refuse;
using nlohmann::json;

// A process in a container names its socket for the number that it has there.
std::string usual_socket(pid_t process) {
  std::ifstream status{fmt::format("/proc/{}/status", process)};
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("NSpid:")) process = std::stoi(line.substr(line.rfind('\t')));
  }
  return detail::default_socket(process);
}

json ask(const target& where, const detail::control_request& asked) {
  if (kill(where.process, 0) != 0 && errno == ESRCH) refuse("there is no process {}", where.process);
  const std::string place = where.socket.empty() ? usual_socket(where.process) : where.socket;
  const detail::owned_descriptor link = detail::connect_to_server(place, where.process, 30);
  if (!link.is_open()) {
    refuse(
        "process {} has no control server at {:?}. It needs a compart::control_server or compart run "
        "--control; if that listens elsewhere, use --socket",
        where.process, place);
  }
  const std::optional<json> answer = detail::exchange(link, asked);
  if (!answer) refuse("process {} did not answer. It may be stopped, or have ended", where.process);
  return *answer;
}

void change(const target& where, const detail::control_request& asked) try {
  fmt::print("{}\n", ask(where, asked).get<std::string>());
} catch (const std::runtime_error& error) {
  // A program of layout 1 only says to install compart's programs, though they may be there for a later one.
  const bool lacks_helpers =
      std::string_view{error.what()}.find("COMPART_HELPER_DIR") != std::string_view::npos;
  if (!lacks_helpers || detail::layout_of(fmt::format("/proc/{}/exe", where.process).c_str()) != 1) throw;
  refuse("{}. The program was built with an earlier release of compart. {}", error.what(),
         detail::rebuild_or_keep);
}

std::string text_in(const json& object, const char* key) {
  const json& value = object.at(key);
  return value.is_string() ? value.get<std::string>() : value.dump();
}

void show_library(const json& library) {
  const std::string version = text_in(library, "version");
  fmt::print("library {}{}{}: {}, {} on a violation, {} calls, {} violations\n", text_in(library, "name"),
             version.empty() ? "" : " ", version, text_in(library, "backend"),
             text_in(library, "on_violation"), text_in(library, "calls"), text_in(library, "violations"));
  for (const json& each : library.at("copies")) {
    // A process of an earlier release does not say.
    if (const auto retired = each.value("retired", 0U); retired != 0)
      fmt::print("  sealed copies that finish their handles after a violation: {}\n", retired);
  }
  if (library.at("copies").size() == 1) return;
  for (const json& each : library.at("copies")) {
    fmt::print("  copy {} from {}: {}, {}{}\n", text_in(each, "version"),
               each.at("upgrade").is_null() ? "the loader" : fmt::format("{:?}", text_in(each, "upgrade")),
               text_in(each, "backend"),
               each.at("takes_new_handles").get<bool>() ? "takes new handles"
               : each.at("poisoned").get<bool>()        ? "its handles are poisoned"
                                                        : "finishes its handles",
               each.at("handles").is_null() ? "" : ", " + text_in(each, "handles") + " open");
    for (const json& variant : each.at("variants")) {
      fmt::print("    variant {:?}: {}\n", text_in(variant, "name"),
                 variant.at("helper").is_null() ? "starts with the next call"
                                                : "process " + text_in(variant, "helper"));
    }
  }
}

void show_worker(const json& worker) {
  if (worker.contains("error"))
    return fmt::print("worker {}: {}\n", text_in(worker, "pid"), text_in(worker, "error"));
  std::vector<std::string> names;
  for (const json& each : worker.at("patches")) names.push_back(fmt::format(", {:?}", text_in(each, "name")));
  fmt::print("worker {}: {} calls, {} violations{}\n", text_in(worker, "pid"), text_in(worker, "calls"),
             text_in(worker, "violations"), fmt::join(names, ""));
  for (const json& each : worker.at("workers")) show_worker(each);
}

void send_file(const target& where, detail::control_request asked, const std::string& file) {
  change(where, detail::with_file(std::move(asked), file));
}

}  // namespace

void show_status(const target& where, bool as_json) {
  const json status = ask(where, {.command = "status"});
  if (as_json) return fmt::print("{}\n", status.dump(2));
  fmt::print(
      "process {}: {}, {}\n", where.process, text_in(status, "backend"),
      status.at("signatures_required").get<bool>() ? "signed patches only" : "unsigned patches allowed");
  if (const std::string build = text_in(status, "build_id"); !build.empty())
    fmt::print("build ID {}\n", build);
  for (const json& each : status.at("libraries")) show_library(each);
  for (const json& each : status.at("patches")) {
    const auto functions = each.at("functions").get<std::vector<std::string>>();
    fmt::print("{} {:?} of {}{}: {}, sha256 {}\n", text_in(each, "kind"), text_in(each, "name"),
               text_in(each, "library"),
               functions.empty() ? "" : fmt::format(" ({})", fmt::join(functions, ", ")),
               each.at("in_force").get<bool>() ? "in force" : "not in force for new handles",
               text_in(each, "sha256"));
  }
  for (const json& each : status.at("unloading"))
    fmt::print("unloading {:?} waits for {}\n", text_in(each, "name"), text_in(each, "waiting_for"));
  for (const json& each : status.at("workers")) show_worker(each);
}

void apply(const target& where, const std::string& file) {
  send_file(where, {.command = file.ends_with(".py") ? "apply-python" : "apply"}, file);
}

void upgrade(const target& where, const std::string& file, const upgrade_options& options) {
  const std::int64_t deadline =
      options.deadline_seconds >= 0 ? std::llround(options.deadline_seconds * 1'000) : -1;
  send_file(where,
            {.command = "upgrade", .library = options.library, .only = options.only, .deadline = deadline},
            file);
}

void harden(const target& where, const std::string& folder, const upgrade_options& options) {
  send_file(
      where,
      {.command = "harden", .library = options.library, .only = options.only, .selective = options.selective},
      folder);
}

void switch_backend(const target& where, const std::string& library, const std::string& backend) {
  change(where, {.command = "backend", .name = backend, .library = library});
}

void revert(const target& where, const std::string& name) {
  change(where, {.command = "revert", .name = detail::patch_name_of(detail::named_path(name))});
}

}  // namespace compart::cli
