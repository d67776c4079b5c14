#pragma once

#include <compart/describe/values.hpp>
#include <optional>
#include <string>

// For compart check: which description a copy or a pointer came by. None of this takes a lock, since a fault
// handler reads it.

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

struct described_place {
  const field* argument = nullptr;  // a parameter or a result, or a field of a synced struct
  const field* what = nullptr;      // the same, or a field of a struct that it leads to

  // "the field next_in of parameter 0 of deflate"
  [[nodiscard]] os::text<320> name() const;
};

// So that its parameters can be named later.
void remember_signature(const signature& type, bool is_callback);

// A pointer that has crossed as it is, and means nothing on the other side.
struct raw_pointer {
  described_place place;
  word value = 0;
};
enum class given_by : std::uint8_t { application, library };

// Only the last few of each place are kept.
void remember_raw_pointer(given_by side, const raw_pointer& passed);
// The one that an access to this address most likely started from.
std::optional<raw_pointer> raw_pointer_near(given_by side, word address);
// One with just this value that was described as user data, and not as kept.
std::optional<raw_pointer> unkept_user_data(word value);

}  // namespace compart::detail::remote
#pragma GCC visibility pop
