#pragma once

#include <compart/marshal/ledger.hpp>

#include "checked_copies.hpp"
#include "checked_heap.hpp"

// What compart check says of a fault: what was done to which parameter, and the word that was probably meant.

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

struct finding {
  std::string what, advice;  // the same each time that the mistake shows
  std::string details{};
};

// `meant` is the copy that the address of the fault is near. Empty if no description explains it.
std::optional<finding> explain_crash(ledger& call, const breach& found,
                                     const std::optional<checked_copies::copy>& meant, bool is_write);

// Empty unless the value is user data of an earlier call's.
std::optional<finding> return_of_unkept_user_data(word value);

// The program has written to its copy of the library's memory.
finding lost_change(const described_place& place);

// The library has written just past what an allocator hook gave.
finding overrun_of_block(const described_place& place);

// For a failure that leads to no parameter.
const char* advice_on_failure(violation_kind kind);

// The marshaller's words for a place, in those of a wrapper's author.
os::text<640> with_parameters(std::string_view text);

// Ends the process.
[[noreturn]] void stop_at(const char* library, const finding& found, const signature& call,
                          std::string_view backtrace = {});

// The same, for a program that has read what it was to fill.
[[noreturn]] void stop_at_early_read(const freeable_block& result);

// For the fault handler. It returns unless a description explains the address.
void check_application_fault(word address);

}  // namespace compart::detail::remote
#pragma GCC visibility pop
