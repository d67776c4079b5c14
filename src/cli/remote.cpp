#include "remote.hpp"

#include <cmath>
#include <compart/control/protocol.hpp>
#include <compart/control/signature.hpp>
#include <csignal>
#include <fstream>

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

detail::owned_descriptor connect_to(const target& where) {
  if (kill(where.process, 0) != 0 && errno == ESRCH) refuse("there is no process {}", where.process);
  const std::string place = where.socket.empty() ? usual_socket(where.process) : where.socket;
  const detail::socket_address address{place};
  detail::owned_descriptor link{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  const timeval patience{.tv_sec = 30, .tv_usec = 0};
  for (const int way : {SO_SNDTIMEO, SO_RCVTIMEO})
    setsockopt(link.get(), SOL_SOCKET, way, &patience, sizeof patience);
  if (connect(link.get(), address.get(), address.size) != 0) {
    if (errno != ECONNREFUSED && errno != ENOENT)
      refuse("cannot reach {:?}: {}", place, detail::last_error());
    refuse(
        "process {} has no control server at {:?}. It needs a compart::control_server; if that listens "
        "elsewhere, use --socket",
        where.process, place);
  }
  // Anyone can take a name in the abstract namespace.
  if (const pid_t owner = detail::peer_of(link.get()).pid; owner != where.process)
    refuse("{:?} belongs to process {}, not {}", place, owner, where.process);
  return link;
}

json ask(const target& where, json request, std::string_view file = {}) {
  const detail::owned_descriptor link = connect_to(where);
  request["version"] = detail::protocol_version;
  request["size"] = file.size();
  // If this fails, the answer may say why.
  if (detail::send_all(link.get(), detail::json_line(request))) detail::send_all(link.get(), file);
  std::string text;
  char chunk[4096];
  for (ssize_t size = 0; !text.ends_with('\n') && (size = recv(link.get(), chunk, sizeof chunk, 0)) > 0;)
    text.append(chunk, static_cast<std::size_t>(size));
  const json answer = json::parse(text, nullptr, false);
  if (answer.contains("error")) refuse("{}", answer["error"].get<std::string>());
  if (!answer.contains("result"))
    refuse("process {} did not answer. It may be stopped, or have ended", where.process);
  return answer["result"];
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
  if (library.at("copies").size() == 1) return;
  for (const json& each : library.at("copies")) {
    fmt::print("  copy {} from {}: {}, {}{}\n", text_in(each, "version"),
               each.at("upgrade").is_null() ? "the loader" : fmt::format("{:?}", text_in(each, "upgrade")),
               text_in(each, "backend"),
               each.at("takes_new_handles").get<bool>() ? "takes new handles"
               : each.at("poisoned").get<bool>()        ? "its handles are poisoned"
                                                        : "finishes its handles",
               each.at("handles").is_null() ? "" : ", " + text_in(each, "handles") + " open");
  }
}

void send_file(const target& where, json request, const std::string& file) {
  const std::string content = detail::read_file(file, detail::largest_patch);
  request["name"] = detail::patch_name_of(file);
  detail::check_patch_name(request["name"]);
  if (access((file + ".sig").c_str(), F_OK) == 0)
    request["signature"] = detail::read_file(file + ".sig", detail::largest_signature);
  fmt::print("{}\n", ask(where, request, content).get<std::string>());
}

}  // namespace

void show_status(const target& where, bool as_json) {
  const json status = ask(where, {{"command", "status"}});
  if (as_json) return fmt::print("{}\n", status.dump(2));
  fmt::print(
      "process {}: {}, {}\n", where.process, text_in(status, "backend"),
      status.at("signatures_required").get<bool>() ? "signed patches only" : "unsigned patches allowed");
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
}

void apply(const target& where, const std::string& file) {
  send_file(where, {{"command", file.ends_with(".py") ? "apply-python" : "apply"}}, file);
}

void upgrade(const target& where, const std::string& file, const upgrade_options& options) {
  json request{{"command", "upgrade"}, {"library", options.library}, {"only", options.only}};
  if (options.deadline_seconds >= 0) request["deadline"] = std::llround(options.deadline_seconds * 1'000);
  send_file(where, request, file);
}

void switch_backend(const target& where, const std::string& library, const std::string& backend) {
  fmt::print(
      "{}\n",
      ask(where, {{"command", "backend"}, {"library", library}, {"name", backend}}).get<std::string>());
}

void revert(const target& where, const std::string& name) {
  fmt::print("{}\n",
             ask(where, {{"command", "revert"}, {"name", detail::patch_name_of(name)}}).get<std::string>());
}

}  // namespace compart::cli
