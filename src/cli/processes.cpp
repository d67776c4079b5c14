#include "processes.hpp"

#include <compart/control/protocol.hpp>
#include <compart/os/task.hpp>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

namespace compart::cli {
namespace {

std::ifstream file_of(pid_t process, std::string_view name) {
  return std::ifstream{fmt::format("/proc/{}/{}", process, name)};
}

std::vector<std::string> words_in(std::ifstream file) {
  std::vector<std::string> words;
  for (std::string each; std::getline(file, each, '\0');) words.push_back(each);
  // A server that sets its title pads it.
  while (!words.empty() && words.back().empty()) words.pop_back();
  return words;
}

bool has_control_thread(pid_t process) {
  bool found = false;
  detail::os::for_each_task(fmt::format("/proc/{}/task", process).c_str(), [&](pid_t thread) {
    std::string name;
    found = found ||
            (thread != process && std::getline(file_of(process, fmt::format("task/{}/comm", thread)), name) &&
             name == "compart-control");
  });
  return found;
}

// The inodes of its sockets that have the control server's mark.
std::vector<std::string> marked_sockets(pid_t process) {
  std::vector<std::string> found;
  std::error_code error;
  for (std::filesystem::directory_iterator each{fmt::format("/proc/{}/fd", process), error}, end;
       !error && each != end; each.increment(error)) {
    constexpr std::string_view kind = "socket:[";
    std::error_code is_gone;
    const std::string target = std::filesystem::read_symlink(each->path(), is_gone);
    if (!target.starts_with(kind)) continue;
    std::string label;
    int flags = 0;
    file_of(process, "fdinfo/" + each->path().filename().string()) >> label >> label >> label >> std::oct >>
        flags;
    if ((flags & detail::mark_of_control_socket) != 0)
      found.push_back(target.substr(kind.size(), target.size() - kind.size() - 1));
  }
  return found;
}

}  // namespace

std::optional<process_facts> process_facts::of(pid_t process) {
  const detail::os::task_facts task{"/proc", process};
  if (task.is_gone()) return std::nullopt;
  process_facts facts;
  facts.id = facts.own_id = process;
  facts.parent = task.parent();
  facts.is_stopped = task.is_stopped();
  facts.is_fork = task.is_fork_without_exec();
  std::string line;
  for (std::ifstream status = file_of(process, "status"); std::getline(status, line);) {
    if (line.starts_with("NSpid:")) facts.own_id = std::stoi(line.substr(line.rfind('\t')));
    if (line.starts_with("Uid:")) facts.user = static_cast<uid_t>(std::stoul(line.substr(line.find('\t'))));
  }
  facts.command = words_in(file_of(process, "cmdline"));
  return facts;
}

std::vector<process_facts> processes_with_control_thread() {
  std::vector<process_facts> found;
  detail::os::for_each_task("/proc", [&](pid_t each) {
    if (const auto facts = has_control_thread(each) ? process_facts::of(each) : std::nullopt)
      found.push_back(*facts);
  });
  return found;
}

std::string socket_of(const process_facts& process) {
  const std::vector<std::string> marked = marked_sockets(process.id);
  std::string line;
  for (std::ifstream table = marked.empty() ? std::ifstream{} : file_of(process.id, "net/unix");
       std::getline(table, line);) {
    std::istringstream fields{line};
    std::string inode, place;
    for (int column = 0; column < 7; ++column) fields >> inode;
    if (std::ranges::find(marked, inode) != marked.end() && std::getline(fields >> std::ws, place))
      return place;
  }
  // An earlier release sets no mark.
  constexpr std::string_view variable = "COMPART_CONTROL_SOCKET=";
  for (const std::string& each : words_in(file_of(process.id, "environ"))) {
    if (each.starts_with(variable) && each.find_first_of("/@") == variable.size())
      return each.substr(variable.size());
  }
  return detail::default_socket(process.own_id);
}

}  // namespace compart::cli
