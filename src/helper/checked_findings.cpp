#include "checked_findings.hpp"

#include <compart/fault/report.hpp>

#include "wire/check_log.hpp"

namespace compart::detail::remote {
namespace {

constexpr std::size_t widest_load = 64;
constexpr char advice_on_opaque[] =
    "opaque does not do, so describe what it leads to, as with borrowed(in(length))";

const char* verb_for(bool is_write) { return is_write ? "wrote" : "read"; }

const char* advice_on_lifetime(const described_place& place) {
  const shape &argument = place.argument->means, &means = place.what->means;
  if (means.moves != cursor::none)
    return "add .pins_buffers_if(f) to the call that tells it to go on using buffers";
  if (means.is == kind::allocation)
    return "it had freed that block, so check the hook that takes deallocation";
  if (argument.is == kind::handle && place.what == place.argument)
    return "check which function destroys(...) it, and .unless_result(r)";
  if (argument.is_kept || argument.stays_in_place)
    return "it is kept only if the call succeeds, and until the same parameter is passed again or the call's "
           "first handle ends";
  return flows_out(means.way) ? "add .kept(), or .in_place() if the program uses it meanwhile"
                              : "add .kept()";
}

const char* advice_on_length(const field& what) {
  const shape& means = what.means;
  if (is_text(means.is)) return "it is no text that ends at its first zero, so write in(length)";
  if (means.behind == indirection::array) return "correct the lengths in array_of";
  if ((means.is == kind::buffer || means.is == kind::allocation) && means.length.is_set())
    return "correct its length";
  return "it is more than one element, so give it a length";
}

const char* advice_on_raw_pointer(const raw_pointer& passed) {
  const shape& means = passed.place.what->means;
  if (means.moves != cursor::none) return "add .streaming(inout) to the handle, or .streaming(in)";
  if (find_handle(passed.value) != nullptr) return "it is a handle, so write uses(handle)";
  if (means.is == kind::value)
    return "value does not do for what holds a pointer, so describe what that leads to";
  return "describe what it leads to, as with in(length), inout(struct) or c_string";
}

bool is_mapped_here(word address) {
  unsigned char unused = 0;
  return mincore(bytes_at(round_down(address, arch::page_size)), 1, &unused) == 0;
}

// The application may have interrupted malloc, so this takes no memory.
[[noreturn]] void stop_at_fault_of_program(const char* did, const char* place, const char* advice) {
  os::line text;
  text.add("the program {} {}: {}.", did, place, advice);
  wire::check_log::of_process()->stop_at(text.c_str());
}

os::text<320> name_in(const char* function, const os::text<96>& parameter) {
  os::text<320> place;
  place.add("{} of {}", with_parameters(parameter.c_str()).c_str(), function);
  return place;
}

[[noreturn]] void stop_at_overrun(const char* function, const os::text<96>& parameter,
                                  const char* advice = "correct its length") {
  stop_at_fault_of_program("went past the end of", name_in(function, parameter).c_str(), advice);
}

finding misuse_of_copy(const checked_copies::copy& meant, word address, bool is_write) {
  const std::string name = meant.place.name().c_str();
  const char* did = verb_for(is_write);
  const shape& means = meant.place.what->means;
  // The string functions read whole aligned blocks, and so start a little early.
  const bool is_before = address < round_down(meant.bytes.begin, widest_load);
  const word place = is_before ? address : std::max(address, meant.bytes.begin);
  const std::string details =
      fmt::format("It was at offset {}, and the copy has {} bytes.",
                  static_cast<std::int64_t>(place - meant.bytes.begin), meant.bytes.size);
  if (meant.is_withdrawn && (!is_before || means.moves != cursor::none)) {
    return {fmt::format("{} {} after that had returned", did, name), advice_on_lifetime(meant.place),
            details};
  }
  if (meant.is_withdrawn || address < meant.pages().begin) {
    return {fmt::format("{} before the start of {}", did, name),
            means.moves != cursor::none ? advice_on_lifetime(meant.place)
                                        : "a description cannot reach back, so pass the whole buffer",
            details};
  }
  if (address >= meant.bytes.end())
    return {fmt::format("{} past the end of {}", did, name), advice_on_length(*meant.place.what), details};
  if (meant.rights == wire::page_rights::write_first) {
    return {fmt::format("read {} before it had written it", name),
            means.behind == indirection::yields ? "write through in place of yields"
                                                : "write inout in place of out, or in if it only reads",
            details};
  }
  return {fmt::format("wrote to {}, which is described as an input", name),
          is_text(means.is) ? "write inout(length)" : "write inout in place of in, or out if it only writes",
          details};
}

std::optional<finding> use_of_raw_pointer(word address, bool is_write) {
  const std::optional<raw_pointer> passed = raw_pointer_near(given_by::application, address);
  if (!passed || !is_mapped_here(passed->value)) return std::nullopt;
  return finding{fmt::format("{} through {}, which is passed with no copy", verb_for(is_write),
                             passed->place.name().c_str()),
                 advice_on_raw_pointer(*passed),
                 fmt::format("It was at offset {}.", static_cast<std::int64_t>(address - passed->value))};
}

// The program took the library's pointer for its own, and passed it to the library again.
std::optional<finding> copy_of_opaque(ledger& call, const checked_copies::copy& meant) {
  const loan* lent = call.find_loan([&](const loan& each) { return each.view.bits == meant.bytes.begin; });
  const std::optional<raw_pointer> given =
      lent != nullptr ? raw_pointer_near(given_by::library, lent->original) : std::nullopt;
  if (!given || is_mapped_here(lent->original)) return std::nullopt;
  return finding{
      fmt::format("needs what {} leads to, as {}", given->place.name().c_str(), meant.place.name().c_str()),
      advice_on_opaque};
}

// The program has passed on its copy of the library's memory, as an output that is longer than that.
std::optional<finding> output_in_short_result(const ledger& call) {
  for (const loan* each = call.loans; each != nullptr; each = each->next) {
    if (!each->is.written) continue;
    const bool has_rows = each->of == loan::type::rows;
    for (const word start : has_rows ? std::span<const word>{each->rows} : std::span{&each->original, 1}) {
      const std::optional<freeable_block> block = freeable_block_near(start);
      if (!block || start + (has_rows ? each->row_size : each->size) <= block->bytes.end()) continue;
      return finding{fmt::format("wrote past the end of {}, which it was given as {}",
                                 name_in(block->function, label(*block->what)).c_str(),
                                 described_place{each->argument, each->what}.name().c_str()),
                     "correct the length of the first"};
    }
  }
  return std::nullopt;
}

// The pointers to rows have no guard page after them if a handle keeps them, or a struct leads to them.
std::optional<finding> suspicion_of_rows(ledger& call) {
  const loan* rows = call.find_loan([](const loan& each) {
    return each.of == loan::type::rows && (each.what->means.stays_in_place || each.what != each.argument);
  });
  if (rows == nullptr) return std::nullopt;
  return finding{fmt::format("crashed, perhaps past the last row of {}",
                             described_place{rows->argument, rows->what}.name().c_str()),
                 "check the count in array_of"};
}

}  // namespace

std::optional<finding> explain_crash(ledger& call, const breach& found,
                                     const std::optional<checked_copies::copy>& meant, bool is_write) {
  if (meant) return copy_of_opaque(call, *meant).value_or(misuse_of_copy(*meant, found.address, is_write));
  if (std::optional<finding> passed_on =
          found.backtrace.empty() ? output_in_short_result(call) : std::nullopt)
    return passed_on;
  if (std::optional<finding> raw = use_of_raw_pointer(found.address, is_write)) return raw;
  return found.kind == violation_kind::crash && !found.backtrace.empty() ? suspicion_of_rows(call)
                                                                         : std::nullopt;
}

std::optional<finding> return_of_unkept_user_data(word value) {
  const std::optional<raw_pointer> passed = unkept_user_data(value);
  if (!passed) return std::nullopt;
  return finding{fmt::format("gave back {} after that had returned", passed->place.name().c_str()),
                 "add .kept()"};
}

finding lost_change(const described_place& place) {
  return {fmt::format("does not get what the program wrote to {}", place.name().c_str()),
          "write inout in place of in, or out if the program only writes"};
}

finding overrun_of_block(const described_place& place) {
  return {fmt::format("wrote past the end of {}", place.name().c_str()), advice_on_length(*place.what)};
}

const char* advice_on_failure(violation_kind kind) {
  if (kind == violation_kind::system_call)
    return "Describe the path or the descriptor, or name the call in allows_system_calls.";
  if (kind == violation_kind::time_limit) return "COMPART_TIME_LIMIT sets that.";
  return "No parameter explains it, so the library or the program may be at fault.";
}

void stop_at(const char* library, const finding& found, const signature& call, std::string_view backtrace) {
  std::string text =
      fmt::format("{} {}{}{}.", library, found.what, found.advice.empty() ? "" : ": ", found.advice);
  text += fmt::format("\nThe call was {}.{}{}", call.name, found.details.empty() ? "" : " ", found.details);
  for (int number = 0; number < 6 && !backtrace.empty(); ++number) {
    const std::string_view line = backtrace.substr(0, backtrace.find('\n'));
    backtrace.remove_prefix(std::min(line.size() + 1, backtrace.size()));
    text += fmt::format("\n#{} {}", number, printable(line.substr(0, 200)));
  }
  wire::check_log::of_process()->stop_at(text);
}

void stop_at_early_read(const freeable_block& result) {
  os::text<320> place = name_in(result.function, label(*result.what));
  place.add(" before it had written it");
  stop_at_fault_of_program("read", place.c_str(), "write in or inout in place of out");
}

void check_application_fault(word address) {
  if (const std::optional<freeable_block> block = freeable_block_near(address);
      block && address >= block->bytes.end())
    stop_at_overrun(block->function, label(*block->what),
                    is_text(block->what->means.is) ? advice_on_length(*block->what) : "correct its length");
  const violation_log& log = *process().violations;
  for (const guard_label& each : std::span{log.guards, log.guard_count.load()}) {
    if (address - each.page < arch::page_size) stop_at_overrun(each.function, each.parameter);
  }
  if (const std::optional<raw_pointer> given = raw_pointer_near(given_by::library, address)) {
    stop_at_fault_of_program("followed", given->place.name().c_str(), advice_on_opaque);
  }
}

os::text<640> with_parameters(std::string_view text) {
  constexpr std::string_view argument = "argument ";
  os::text<640> changed;
  for (std::size_t found = 0; (found = text.find(argument)) != std::string_view::npos;) {
    changed.add("{}parameter ", text.substr(0, found));
    text.remove_prefix(found + argument.size());
  }
  changed.add("{}", text);
  return changed;
}

}  // namespace compart::detail::remote
