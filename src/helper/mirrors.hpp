#pragma once

#include <compart/describe/values.hpp>
#include <compart/runtime/process.hpp>

#include "conversation.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace remote {

// The application's copy of a piece of a helper's memory.
struct mirror {
  std::unique_ptr<std::byte, void (*)(void*)> bytes{nullptr, std::free};
  std::size_t size = 0, capacity = 0;
  word source = 0;
  bool is_writable = false;
  std::size_t digest = 0;  // of what the helper has; zero if it has nothing yet

  [[nodiscard]] word address() const { return address_of(bytes.get()); }
  [[nodiscard]] std::size_t present_digest() const {
    return std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.get()), size}) | 1;
  }
};

// What one pointer from a library leads to. A copy is never freed or moved while its group lives, so no
// answer of the helper's can make a pointer dangle that the application holds.
class mirror_group {
 public:
  mirror& place_for(const field& what, word source, std::size_t size, std::size_t least_capacity);
  // Null unless the address is in one of them.
  [[nodiscard]] const mirror* holding(word address) const;
  void write_back_changes(conversation& talk);

  const field* what = nullptr;
  word root_source = 0, root = 0;
  std::size_t bytes_held = 0;

 private:
  std::map<std::pair<word, const field*>, mirror> mirrors_;
  std::vector<mirror> outgrown_;
};

// Copies what a pointer leads to, strings and further structs included. Every pointer in the copy is ours.
class puller {
 public:
  puller(conversation& talk, mirror_group& into, std::size_t budget)
      : talk_{talk}, group_{into}, budget_{budget} {}

  word pull(const field& what, word source, const siblings& around);

  // For what must last for good.
  static word pull_constant(conversation& talk, const field& what, word source, const siblings& around);
  // For what the caller will free.
  static word pull_owned(conversation& talk, const field& what, word source, const siblings& around);

 private:
  struct unread_structs {
    const record* type;
    mirror* place;
  };

  word pull_element(const field& what, word source, const siblings& around, const record* own_type);
  word pull_array(const field& what, word source, const siblings& around);
  void read_structs(const unread_structs& next);
  void charge(std::size_t size);

  conversation& talk_;
  mirror_group& group_;
  std::size_t budget_;
  // A tree may be as deep as the input says, so this does not recurse.
  std::vector<unread_structs> unread_;
};

[[noreturn]] inline void refuse_pointer_into_safe(const field& what, word pointer) {
  throw breach{violation_kind::bad_result,
               fmt::format("{} points into SAFE at {:#x}", label(what).c_str(), pointer), pointer};
}

// The most that a helper may have the application hold for one handle or call.
inline std::size_t memory_limit() { return static_cast<std::size_t>(process().helper_mebibytes) << 20; }

}  // namespace remote
}  // namespace compart::detail
#pragma GCC visibility pop
