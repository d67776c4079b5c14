#include "checks.hpp"

#include <algorithm>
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

check_list::check_list(const std::vector<std::string>& texts, const sanitizer& made_by) {
  for (const std::string& text : texts) {
    lines& own = sources_.emplace_back();
    std::istringstream stream{text};
    std::size_t first = 0;
    for (std::string line; std::getline(stream, line);) {
      if (line.starts_with("define ")) first = own.size();
      if (line == "}") find_checks(sources_.size() - 1, first, own.size(), made_by);
      own.push_back(line);
    }
  }
  const auto reports = [&](const std::string& text) {
    return text.find(made_by.report) != std::string::npos;
  };
  if (checks_.empty() && std::ranges::any_of(texts, reports))
    detail::refuse("this clang writes {}'s checks in an unknown form", made_by.title);
  if (checks_.size() > std::extent_v<decltype(detail::wire::profile::checks_passed)>)
    detail::refuse("the library has {} checks, which is more than can be counted", checks_.size());
}

void check_list::find_checks(std::size_t source, std::size_t first, std::size_t end,
                             const sanitizer& made_by) {
  const lines& own = sources_[source];
  std::map<std::string, std::size_t> labels;
  std::set<std::string> reporting;
  std::string block;
  bool has_effect = false;  // as a longjmp has, after which UBSan checks that it did not return
  for (std::size_t index = first + 1; index < end; ++index) {
    const std::string& line = own[index];
    const auto has = [&](const std::string& text) { return line.find(text) != std::string::npos; };
    if (!line.empty() && line.front() != ' ') {
      labels[block = line.substr(0, line.find(':'))] = index;
      has_effect = false;
    }
    if (has("call void @" + made_by.report) && !has_effect && own[index + 1].starts_with("  unreachable"))
      reporting.insert(block);
    has_effect = has_effect || has(" call ") || has(" store ");
  }
  // A report that is reached in another way, as by a switch, stays in every variant.
  for (std::size_t index = first; index < end; ++index) {
    if (!own[index].starts_with(branch_start)) continue;
    const bool reports_if = reporting.contains(target_of(own[index], 0));
    if (reports_if == reporting.contains(target_of(own[index], 1))) continue;
    const std::size_t counted = made_by.has_slow_paths ? labels.at(target_of(own[index], 1)) : index - 1;
    checks_.push_back({source, functions_, index, reports_if, counted});
  }
  ++functions_;
}

// The optimiser then removes all that only led there.
void check_list::cut(std::vector<lines>& sources, const check& which) {
  std::string& branch = sources[which.source][which.branch];
  branch.replace(branch_start.size(), branch.find(label_start) - branch_start.size(),
                 which.reports_if ? "false" : "true");
}

std::vector<std::string> check_list::as_texts(const std::vector<lines>& sources) {
  std::vector<std::string> texts;
  for (const lines& each : sources) texts.push_back(fmt::format("{}\n", fmt::join(each, "\n")));
  return texts;
}

std::vector<std::string> check_list::keeping(const std::function<bool(std::size_t)>& is_kept) const {
  std::vector<lines> changed = sources_;
  for (std::size_t index = 0; index < checks_.size(); ++index) {
    if (!is_kept(index)) cut(changed, checks_[index]);
  }
  return as_texts(changed);
}

std::vector<std::string> check_list::counting() const {
  namespace wire = detail::wire;
  std::vector<lines> changed = sources_;
  for (std::size_t index = 0; index < checks_.size(); ++index) {
    const check& each = checks_[index];
    const std::size_t counter = wire::profile_in_variant + offsetof(wire::profile, checks_passed) + 8 * index;
    cut(changed, each);
    changed[each.source][each.counted] += fmt::format(
        "\n  %compart.old{0} = load volatile i64, ptr inttoptr (i64 {1} to ptr)"
        "\n  %compart.new{0} = add i64 %compart.old{0}, 1"
        "\n  store volatile i64 %compart.new{0}, ptr inttoptr (i64 {1} to ptr)",
        index, counter);
  }
  return as_texts(changed);
}

}  // namespace compart::cli
