#pragma once

#include <compart/live/refusal.hpp>
#include <vector>

#include "wire/code_edits.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline std::string why_not_executable(int error) {
  return fmt::format(
      "code cannot be changed here ({}). MemoryDenyWriteExecute or a security policy may forbid it",
      std::generic_category().message(error));
}

// Throws std::runtime_error.
inline void check_code_can_change() {
  const address_range page = os::map_pages(0, arch::page_size, PROT_READ, os::private_pages);
  const int error = os::protect(page, os::read_write | PROT_EXEC) ? 0 : errno;
  munmap(page.data(), page.size);
  if (error != 0) refuse("{}", why_not_executable(error));
}

// Changes to code that take effect together, in the order in which they were added.
class edit_list {
 public:
  void add(word address, std::string_view before, std::string_view after, address_range unsafe) {
    wire::code_edit& added = edits_.emplace_back(wire::code_edit{address, before.size(), {}, {}});
    before.copy(added.before, sizeof added.before);
    after.copy(added.after, sizeof added.after);
    const word first = round_down(address, arch::page_size);
    join(pages_, {first, round_up(address + before.size(), arch::page_size) - first});
    if (unsafe.size != 0) join(unsafe_, unsafe);
  }

  [[nodiscard]] bool empty() const { return edits_.empty(); }
  [[nodiscard]] wire::edit_order order() const { return {edits_, pages_, unsafe_}; }

  // Returns for how long threads were stopped. Throws std::runtime_error if nothing was changed.
  static os::nanoseconds checked(const wire::edit_result& result, word base) {
    if (result.obstacle != 0) refuse("thread {} did not stop at a safe point within 1 s", result.obstacle);
    if (result.error != 0) refuse("{}", why_not_executable(result.error));
    if (result.unexpected != 0)
      refuse("the running code at {:#x} is not its build's. A debugger or a tracer may have changed it",
             result.unexpected - base);
    return result.stopped_for;
  }

 private:
  // They stay in order, and apart.
  static void join(std::vector<address_range>& all, address_range added) {
    const auto first = std::ranges::lower_bound(all, added.begin, {}, &address_range::end);
    const auto end = std::ranges::upper_bound(all, added.end(), {}, &address_range::begin);
    if (first != end) {
      const word begin = std::min(added.begin, first->begin);
      added = {begin, std::max(added.end(), end[-1].end()) - begin};
    }
    all.insert(all.erase(first, end), added);
  }

  std::vector<wire::code_edit> edits_;
  std::vector<address_range> pages_, unsafe_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
