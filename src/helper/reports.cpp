#include "reports.hpp"

#include <compart/fault/tally.hpp>

namespace compart::detail::remote {
namespace {

template <class Label>
void print_lines(std::string_view text, int most, Label label) {
  for (int number = 0; !text.empty() && number < most; ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    // A frame starts with its function's name.
    const std::string name{line.substr(0, line.find(' '))};
    const std::string shown = fmt::format("{}{}", demangled{name.c_str(), !this_thread().in_handler}.c_str(),
                                          line.substr(name.size()));
    os::log_event::add_line(
        "  ", fmt::format("{} {}", label(number), printable(std::string_view{shown}.substr(0, 300))));
  }
}

void print_words_of_helper(const breach& found) {
  print_lines(found.finding, 80, [](int) { return "|"; });
  print_lines(found.backtrace, 16, [&](int number) {
    return fmt::format("{} #{:<2}", found.is_sealed ? "sealed" : "helper", number);
  });
}

}  // namespace

void report(level& frame, const call_site& site, bool fails_calls, const breach& found, bool can_go_on) {
  incident happened{site, found.kind, found.address, {}};
  happened.what.add("{}", found.described());
  describe_block(happened);
  count_violation(frame, site, happened.what.c_str());
  const bool goes_on = can_go_on && fails_calls;
  if (!goes_on || process().violations->limiter.admits()) {
    const violation_report whole{site, happened.what.c_str()};
    print_words_of_helper(found);
    finish_report(nullptr);
  }
  if (!goes_on && fails_calls)
    os::say(
        "the process ends although the mode is fail, because this function has no way to say that it "
        "failed.");
  tell_hook(happened, goes_on ? violation_action::fail : violation_action::abort);
  if (goes_on) return;
  this_thread().dying = true;
  std::abort();
}

void report_outside_call(const char* library, const breach& found) {
  const call_site site{library, found.is_sealed ? "its sealed copy" : "its helper", nullptr};
  count_violation(innermost_level(), site, found.described().c_str());
  if (!process().violations->limiter.admits()) return;
  const violation_report whole{site, found.described().c_str()};
  print_words_of_helper(found);
}

}  // namespace compart::detail::remote
