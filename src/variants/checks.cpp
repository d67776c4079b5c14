#include "checks.hpp"

#include <compart/live/refusal.hpp>
#include <map>
#include <set>
#include <sstream>

#include "wire/wire.hpp"

namespace compart::cli {
namespace {

constexpr std::string_view branch_start = "  br i1 ", label_start = ", label %";

// The n-th of "br i1 %5, label %6, label %7, !prof !8".
std::string target_of(const std::string& branch, int index) {
  std::size_t start = 0;
  for (int seen = 0; seen <= index; ++seen) start = branch.find(label_start, start) + label_start.size();
  return branch.substr(start, branch.find(',', start) - start);
}

}  // namespace

address_checks::address_checks(const std::vector<std::string>& texts) {
  for (const std::string& text : texts) {
    lines& own = sources_.emplace_back();
    std::istringstream stream{text};
    std::size_t first = 0;
    for (std::string line; std::getline(stream, line);) {
      if (line.starts_with("define ")) first = own.size();
      if (line == "}") find_checks(sources_.size() - 1, first, own.size());
      own.push_back(line);
    }
  }
  if (checks_.size() > std::extent_v<decltype(detail::wire::profile::checks_passed)>)
    detail::refuse("the library has {} checks, which is more than can be counted", checks_.size());
}

void address_checks::find_checks(std::size_t source, std::size_t first, std::size_t end) {
  const lines& own = sources_[source];
  std::map<std::string, std::size_t> labels;
  std::set<std::string> reporting;
  std::string block;
  for (std::size_t index = first + 1; index < end; ++index) {
    const std::string& line = own[index];
    if (!line.empty() && line.front() != ' ') labels[block = line.substr(0, line.find(':'))] = index;
    if (line.find("call void @__asan_report_") != std::string::npos) reporting.insert(block);
  }
  const std::size_t before = checks_.size();
  for (std::size_t index = first; index < end; ++index) {
    if (own[index].starts_with(branch_start) && reporting.contains(target_of(own[index], 0)))
      checks_.push_back({source, functions_, index, labels.at(target_of(own[index], 1))});
  }
  if (checks_.size() - before != reporting.size())
    detail::refuse("this clang writes ASan's checks in an unknown form");
  ++functions_;
}

// The optimiser then removes all that only led there.
void address_checks::cut(std::string& branch) {
  branch.replace(branch_start.size(), branch.find(label_start) - branch_start.size(), "false");
}

std::vector<std::string> address_checks::as_texts(const std::vector<lines>& sources) {
  std::vector<std::string> texts;
  for (const lines& each : sources) texts.push_back(fmt::format("{}\n", fmt::join(each, "\n")));
  return texts;
}

std::vector<std::string> address_checks::keeping(const std::function<bool(std::size_t)>& is_kept) const {
  std::vector<lines> changed = sources_;
  for (std::size_t index = 0; index < checks_.size(); ++index) {
    if (!is_kept(index)) cut(changed[checks_[index].source][checks_[index].branch]);
  }
  return as_texts(changed);
}

std::vector<std::string> address_checks::counting() const {
  namespace wire = detail::wire;
  std::vector<lines> changed = sources_;
  for (std::size_t index = 0; index < checks_.size(); ++index) {
    const check& each = checks_[index];
    const std::size_t counter = wire::profile_in_variant + offsetof(wire::profile, checks_passed) + 8 * index;
    cut(changed[each.source][each.branch]);
    changed[each.source][each.passed] += fmt::format(
        "\n  %compart.old{0} = load volatile i64, ptr inttoptr (i64 {1} to ptr)"
        "\n  %compart.new{0} = add i64 %compart.old{0}, 1"
        "\n  store volatile i64 %compart.new{0}, ptr inttoptr (i64 {1} to ptr)",
        index, counter);
  }
  return as_texts(changed);
}

}  // namespace compart::cli
