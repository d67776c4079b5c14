#pragma once

#include "conversation.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace remote {

// A piece of the application's memory that a helper has been given a copy of.
struct lent_memory {
  enum class type : std::uint8_t { bytes, rows, record, slot };

  type of;
  const field* what;
  const field* argument;  // the parameter that it came through
  const lent_memory* parent;
  word original;
  std::size_t size;
  block copy{};
  word view = 0;               // where the library finds it
  std::byte* bytes = nullptr;  // where we do; null for a zero-copy buffer
  std::size_t used = 0;        // how much of it the library read or wrote; a row's size; what a slot held
  bool is_written = false, is_answer = false, is_carried_over = false, is_finished = false;
  bool is_blank = false, is_shown = false;  // it holds nothing yet; followers have it
  bool is_cut = false;                      // there was no room for all of it
  // Of a struct: as the application passed it, and as the library got it. Of rows: their addresses.
  call_vector<std::byte> before{}, lent{};

  // One past the end counts, since a cursor may stop there.
  [[nodiscard]] bool shows(word address) const { return address - view <= size; }
};

using loan_list = call_list<lent_memory>;

// Of bytes or rows. Where the library itself would have faulted on the buffer, these throw a breach.
void copy_in(const lent_memory& lent);
void copy_out(const lent_memory& lent, std::size_t size);

// A length cannot take a copy from one block of SAFE into the next, or from SHARED into SAFE.
std::size_t within_bounds(word pointer, std::size_t size);

}  // namespace remote
}  // namespace compart::detail
#pragma GCC visibility pop
