// Prometheus's text format.

#include <map>

#include "asking.hpp"
#include "status_text.hpp"

namespace compart::cli {
namespace {

using nlohmann::json;

class metric_list {
 public:
  using labels = std::initializer_list<std::pair<const char*, json>>;

  // Every sample names its process, so that the files of several can lie in one folder.
  explicit metric_list(pid_t process) : process_{process} {}

  // A name that ends in _total is a counter's.
  void add(const std::string& name, const char* help, labels more, const json& value) {
    std::string& text = families_[name];
    if (text.empty())
      text = fmt::format("# HELP compart_{0} {1}\n# TYPE compart_{0} {2}\n", name, help,
                         name.ends_with("_total") ? "counter" : "gauge");
    text += fmt::format("compart_{}{{pid=\"{}\"", name, process_);
    for (const auto& [label, each] : more)
      text += fmt::format(",{}=\"{}\"", label, escaped(each.get<std::string>()));
    text += fmt::format(
        "}} {}\n", value.is_boolean() ? std::uint64_t{value == true ? 1U : 0U} : value.get<std::uint64_t>());
  }

  void print() const {
    for (const auto& [name, text] : families_) fmt::print("{}", text);
  }

 private:
  // The format has no escape for other control characters, so those are spelled out first.
  static std::string escaped(const std::string& value) {
    std::string text;
    for (const char each : value) {
      const bool is_control = static_cast<unsigned char>(each) < ' ' || each == '\x7F';
      text += each == '\n'                  ? "\\n"
              : is_control                  ? fmt::format("\\\\x{:02x}", static_cast<int>(each))
              : each == '"' || each == '\\' ? std::string{'\\', each}
                                            : std::string{each};
    }
    return text;
  }

  pid_t process_;
  std::map<std::string, std::string> families_;
};

std::size_t count_workers(const json& status, bool only_silent) {
  std::size_t count = 0;
  for (const json& each : status.at("workers"))
    count += each.contains("error") ? 1 : (only_silent ? 0 : 1) + count_workers(each, only_silent);
  return count;
}

}  // namespace

void print_metrics(pid_t process, const json& status) {
  if (!status.contains("totals"))
    detail::refuse("process {} is from an earlier release of compart, which keeps no totals for metrics",
                   process);
  metric_list all{process};
  all.add("process_info", "The program and its build.",
          {{"path", status.at("path")}, {"build_id", status.at("build_id")}}, 1);
  all.add("workers", "Forked workers that are alive.", {}, count_workers(status, false));
  all.add("workers_not_answering", "Workers that did not give their status.", {},
          count_workers(status, true));
  all.add("crashes_total", "Workers that a fault or an abort has ended.", {},
          status.at("totals").at("crashes"));
  for (const json& each : status.at("totals").at("libraries")) {
    const metric_list::labels library = {{"library", each.at("name")}};
    all.add("calls_total", "Calls through the gate, in the process and all its workers.", library,
            each.at("calls"));
    all.add("violations_total", "Violations, in the process and all its workers.", library,
            each.at("violations"));
    all.add("failed_calls_total", "Calls that compart made fail, in the process and all its workers.",
            library, each.at("failed_calls"));
  }
  for (const json& each : status.at("libraries")) {
    all.add("library_info", "The copy of a library that takes new handles.",
            {{"library", each.at("name")},
             {"version", each.at("version")},
             {"backend", each.at("backend")},
             {"path", each.at("path")},
             {"build_id", each.at("build_id")}},
            1);
    all.add("library_replaced_on_disk", "Whether its file has been replaced since it was loaded.",
            {{"library", each.at("name")}}, each.at("replaced_on_disk") == true);
  }
  for (const json& each : status.at("patches")) {
    const metric_list::labels repair = {
        {"name", each.at("name")}, {"kind", each.at("kind")}, {"library", each.at("library")}};
    all.add("repair_in_force", "Whether new handles get a patch, an upgrade or a hardening.", repair,
            each.at("in_force"));
    if (!each.at("total_calls").is_null())
      all.add("repair_calls_total", "Calls that reached a patch, in the process and all its workers.", repair,
              each.at("total_calls"));
  }
  all.print();
}

}  // namespace compart::cli
