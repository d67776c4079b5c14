#include "check_report.hpp"

#include <sys/wait.h>

#include <compart/runtime/options.hpp>
#include <map>
#include <set>
#include <string>

namespace compart::cli {
namespace {

constexpr char erase_line[] = "\r\033[K";

template <class Texts>
auto in_order_of_arrival(const Texts& texts) {
  std::map<std::size_t, const typename Texts::entry*> ordered;
  for (const auto& each : texts.entries) {
    if (each.order != 0) ordered[each.order] = &each;
  }
  return ordered;
}

struct library_coverage {
  std::size_t calls = 0, called = 0;
  std::set<std::string_view> never_called;
};

std::map<std::string_view, library_coverage> coverage_in(const check_log& log) {
  std::map<std::string_view, library_coverage> libraries;
  for (const auto& [order, each] : in_order_of_arrival(log.functions)) {
    const std::string_view text = each->text();
    library_coverage& library = libraries[text.substr(0, text.find(' '))];
    library.calls += each->count;
    each->count != 0 ? (void)++library.called
                     : (void)library.never_called.insert(text.substr(text.find(' ') + 1));
  }
  return libraries;
}

std::string counted(std::size_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void print_findings(const check_log& log) {
  for (const auto& [order, each] : in_order_of_arrival(log.findings)) {
    std::string text = "compart: ";
    for (const char letter : each->text()) text += letter == '\n' ? "\n  " : std::string(1, letter);
    if (each->count > 1) text += fmt::format("\n  It stopped {} processes.", each->count.load());
    fmt::print(stderr, "{}\n", text);
  }
}

void print_coverage(std::string_view name, const library_coverage& library, bool lists_the_rest) {
  constexpr std::size_t width = 100;
  fmt::print(stderr, "compart: {}: checked {}, to {} of {}.", name, counted(library.calls, "call"),
             library.called, counted(library.called + library.never_called.size(), "described function"));
  if (lists_the_rest && !library.never_called.empty()) {
    fmt::print(stderr, " Never called:");
    for (std::size_t column = width; const std::string_view each : library.never_called) {
      const bool wraps = column + 1 + each.size() > width;
      fmt::print(stderr, "{} {}", wraps ? "\n " : "", each);
      column = (wraps ? 1 : column) + 1 + each.size();
    }
  }
  fmt::print(stderr, "\n");
}

void print_unchecked(const check_log& log) {
  for (const auto& [order, each] : in_order_of_arrival(log.unchecked)) {
    std::string in_variable;
    for (const char letter : each->text()) in_variable += detail::letter_in_variable(letter);
    fmt::print(stderr,
               "compart: {} was called but not checked, since it was not on the process back end. Set "
               "COMPART_{}_BACKEND=process.\n",
               each->text(), in_variable);
  }
}

}  // namespace

progress_line::~progress_line() {
  if (is_shown_) fmt::print(stderr, erase_line);
}

// The cursor goes back to the start, so that the command's own output overwrites the line.
void progress_line::show() {
  if (isatty(STDERR_FILENO) == 0 || log_.calls == 0) return;
  std::size_t called = 0;
  for (const auto& [name, library] : coverage_in(log_)) called += library.called;
  fmt::print(stderr, "{}compart: {}, {} of {}, {}\r", erase_line, counted(log_.calls, "call"), called,
             counted(log_.functions.size, "function"), counted(log_.findings.size, "mistake"));
  is_shown_ = true;
}

bool print_check_report(const check_log& log, int status) {
  print_findings(log);
  print_unchecked(log);
  // After a finding the list would bury it, and would name functions that the run did not get to.
  const bool has_findings = log.findings.size != 0;
  for (const auto& [name, library] : coverage_in(log)) print_coverage(name, library, !has_findings);
  if (has_findings) return false;
  if (status != 0) {
    const std::string ending = WIFEXITED(status) ? fmt::format("exited with status {}", WEXITSTATUS(status))
                                                 : fmt::format("was ended by signal {}", WTERMSIG(status));
    fmt::print(stderr, "compart: no description was found wrong, but the command {}.\n", ending);
  } else if (log.calls == 0) {
    fmt::print(
        stderr,
        "compart: nothing was checked, since no described function was called. Name your wrappers with "
        "--preload.\n");
  }
  return status == 0 && log.calls != 0;
}

}  // namespace compart::cli
