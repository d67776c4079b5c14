#pragma once

#include <cstdint>
#include <cstring>

// What a file from compart diff tells the process, in notes. Such files outlive the release that made them,
// so nothing here may change. An address counts from the start of the running module, or of the file's image.

#pragma GCC visibility push(hidden)
namespace compart::detail::plan {

inline constexpr char note_owner[] = "compart-diff";

// The type of a note, which holds an array.
enum class table : std::uint32_t { fixups = 1, edits = 2, functions = 3, variables = 4, names = 5 };

enum class form : std::uint8_t { relative32, absolute32, absolute64 };

enum class base : std::uint8_t {
  own,
  running,
  running_function,  // as a pointer, which is a gate's if the library has been made to use that
  variable,          // a new one, which an earlier file may have brought already
  call_counts,
};

// A place in the file that depends on where things are loaded. The file's own tables have such places too.
struct fixup {
  std::uint64_t offset;
  std::uint64_t from;  // the own address that a relative one counts from
  std::uint64_t value;
  std::uint32_t variable;
  form as;
  base of;
  std::uint8_t unused[2];
};

// False if the value does not fit.
inline bool store_address(char* place, form as, std::uint64_t target, std::uint64_t from) {
  const std::uint64_t value = as == form::relative32 ? target - from : target;
  std::memcpy(place, &value, as == form::absolute64 ? 8 : 4);
  return as == form::absolute64 || value == static_cast<std::uint64_t>(static_cast<std::int32_t>(value));
}

// A change to the running code.
struct edit {
  static constexpr std::size_t longest = 8;

  std::uint64_t address;
  std::uint64_t target;  // unless zero, an own address whose distance goes at `distance_at`
  std::uint64_t unsafe_address, unsafe_size;  // no thread may be about to go on there
  // Unless zero, the edit keeps the function with this number on old code, and may be dropped if that does
  // not return.
  std::uint32_t holds_back;
  std::uint8_t size, distance_at, unused[2];
  std::uint8_t before[longest], after[longest];
};

// A stretch of the running code that the file replaces.
struct function {
  std::uint64_t address, size;
  std::uint32_t number;  // from 1; its stretches have the same
  std::uint32_t name;    // where it starts among the names
  bool matters_if_running, keeps_old_callees, may_never_return, unused[5];
};

struct variable {
  std::uint64_t address;
  std::uint64_t identity;  // of its name, type and first value
};

}  // namespace compart::detail::plan
#pragma GCC visibility pop
