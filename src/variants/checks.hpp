#pragma once

#include <functional>
#include <string>
#include <vector>

namespace compart::cli {

struct sanitizer {
  std::string name, title;  // "address", "ASan"
  std::string report;       // how the functions that report a finding start
  bool has_slow_paths;      // the branch to a report is reached only if a first test fails
};

// A sanitizer's checks in LLVM's text form of a library. Leaving a function out of ASan would also drop the
// red zones round its locals, and a checked callee would miss an overflow of those. So only branches to
// reports are cut.
class check_list {
 public:
  // One text for each source. Throws std::runtime_error.
  check_list(const std::vector<std::string>& texts, const sanitizer& made_by);

  [[nodiscard]] std::size_t size() const { return checks_.size(); }
  // A number for the function that the check is in.
  [[nodiscard]] std::size_t function_of(std::size_t index) const { return checks_[index].function; }

  [[nodiscard]] std::vector<std::string> keeping(const std::function<bool(std::size_t)>& is_kept) const;
  // Each check only counts itself in the helper's profile.
  [[nodiscard]] std::vector<std::string> counting() const;

 private:
  struct check {
    std::size_t source, function;
    std::size_t branch;   // the line of its last branch
    bool reports_if;      // which way that goes to the report
    std::size_t counted;  // a line that is passed each time, and that code may follow
  };
  using lines = std::vector<std::string>;

  void find_checks(std::size_t source, std::size_t first, std::size_t end, const sanitizer& made_by);
  static void cut(std::vector<lines>& sources, const check& which);
  static std::vector<std::string> as_texts(const std::vector<lines>& sources);

  std::vector<lines> sources_;
  std::vector<check> checks_;
  std::size_t functions_ = 0;
};

}  // namespace compart::cli
