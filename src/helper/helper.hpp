#pragma once

#include <compart/backend/remote.hpp>
#include <compart/handles/room.hpp>
#include <map>
#include <memory>

#include "counted_calls.hpp"
#include "line.hpp"
#include "policy.hpp"
#include "redirect/edited_module.hpp"
#include "region.hpp"
#include "spare_blocks.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace remote {

class helper;
class checked_copies;
class conversation;

// Outlives its helper in the handles that it made.
struct lifetime_of_helper final : room_owner {
  void take_back(const room& lent) const override;

  std::weak_ptr<helper> running;
  std::atomic<bool> is_over = false;
  std::atomic<bool> is_retired = false;  // it goes on for its handles, and gets no new ones
  std::atomic<std::size_t> handles = 0;
  std::atomic<std::size_t> keepers = 0;     // the handles that have a use for it once it is retired
  std::atomic<std::size_t> hook_bytes = 0;  // that it has had the application's allocator hooks give
  std::shared_ptr<checked_copies> checked;  // under compart check
};

// Helpers that live and die with one that leads them, and have a copy of its arena.
class helper_group {
 public:
  virtual void add_members_to(std::vector<std::shared_ptr<helper>>& all) const = 0;
  // Until they have caught up. Throws a breach if they end first.
  virtual void await() = 0;
  virtual void give_back(const room& lent) = 0;
  virtual void end() = 0;

 protected:
  ~helper_group() = default;
};

// A helper's place among variants, or that it is for compart check.
struct part_in_lockstep {
  const variant_order* variant = nullptr;
  std::size_t rank = 0;
  std::size_t mirrored = 0;  // a follower's arena starts with as much as its leader's has
  bool is_checked = false;
};

// The memory of a helper that lies in this process. Each throws a breach unless the memory is the helper's.
class nearby_memory {
 public:
  virtual void read(void* to, word from, std::size_t size) const = 0;
  virtual void write(word to, std::string_view bytes) const = 0;
  // At most `limit`.
  [[nodiscard]] virtual std::size_t length_of(word text, std::size_t limit) const = 0;

 protected:
  ~nearby_memory() = default;
};

// Where a helper has loaded a library or a patch.
struct loaded_image {
  word module = 0, retired_flag = 0;
};

// One running instance of an isolated library, with a C library of its own: a process, or a sealed
// compartment.
class helper {
 public:
  helper(const helper&) = delete;
  helper& operator=(const helper&) = delete;
  virtual ~helper() = default;

  // Waits until a new one is confined.
  virtual void greet(conversation& talk) = 0;

  // Its handles are lost, and so are its group's. False if it had been ended already.
  virtual bool end() = 0;
  // After a violation in a call with those handles. False if another call has reported the same.
  virtual bool distrust(const breach& /*found*/, word /*handles*/) { return end(); }

  [[nodiscard]] bool is_over() const { return lifetime->is_over.load(std::memory_order_relaxed); }
  [[nodiscard]] bool takes_new_handles() const {
    return !is_over() && !lifetime->is_retired.load(std::memory_order_relaxed);
  }
  // For one that has exited or announced its death. `is_own` says that the caller's thread there failed.
  [[nodiscard]] virtual breach cause_of_death(bool is_own) const = 0;

  // Needs the mutex of the lines. It belongs to no thread yet.
  virtual line& add_line(patience& wait) = 0;

  // The room for copies.
  virtual piece_pool& rooms() = 0;
  // Zero unless this helper can reach the buffer with no copy.
  [[nodiscard]] virtual word view_of_zero_copy(word /*pointer*/, std::size_t /*size*/) const { return 0; }

  // These return its number there, or -1 if it is not open here. The second is for one that was opened for
  // the helper, and for the handles with that number, unless it is zero.
  virtual int lend_descriptor(conversation& talk, int descriptor) = 0;
  virtual int give_descriptor(conversation& talk, owned_descriptor opened, word /*handles*/) {
    return lend_descriptor(talk, opened.get());
  }
  // Returns whether the helper needs the application's RLIMIT_FSIZE for it.
  virtual bool note_descriptor(int /*descriptor*/) { return false; }
  virtual void pass_on_file_size_limit() {}

  [[nodiscard]] bool is_variant() const { return !variant_name.empty(); }

  const char* const library;
  const variant_order* const variant;
  const std::string variant_name;
  const wire::file_rights file_rights;
  const std::size_t rank, mirrored;
  const bool has_sanitizer;
  std::shared_ptr<helper_group> group;  // of a leader, from before its first call
  const word number = ++started;        // tells it from any other that has had its address
  const std::shared_ptr<lifetime_of_helper> lifetime = std::make_shared<lifetime_of_helper>();
  const os::file_identity root = os::identity_of("/");
  const nearby_memory* nearby = nullptr;  // null for a process
  pid_t process_id = 0;                   // and this is zero for any other
  word arena_address = 0, stubs = 0, library_base = 0;

  // Under its program's mutex, by the image's number.
  std::map<word, loaded_image> images;
  edited_module edited;
  counted_calls counted;
  spare_blocks spares;
  // These are zero until it has been found. The first needs that mutex too.
  std::atomic<word>& address_of_symbol(std::size_t index) {
    return index < std::size(first_addresses_) ? first_addresses_[index] : later_addresses_[index];
  }
  [[nodiscard]] word address_if_at_hand(std::size_t index) const {
    return index < std::size(first_addresses_) ? first_addresses_[index].load() : 0;
  }

  ordered_mutex lines_mutex{lock_rank::helper_lines};  // also for the callbacks
  call_vector<line*> lines;
  std::size_t lines_checked = 0;
  std::map<const field*, word> loose_callbacks;  // given in calls that have no handle

 protected:
  helper(const char* library_name, const helper_policy& policy, const part_in_lockstep& part);

  // For the thread of the line with this index.
  static std::size_t stack_size_of_worker(std::size_t index);

 private:
  static inline std::atomic<word> started;
  std::atomic<word> first_addresses_[1'024]{};
  std::map<std::size_t, std::atomic<word>> later_addresses_;
};

template <class Helper, class... Args>
std::shared_ptr<helper> start_helper_as(const Args&... args) {
  auto made = std::make_shared<Helper>(args...);
  made->lifetime->running = made;
  return made;
}

// From the library's start. A function that a diff has brought may lie before that.
inline word offset_of_method(word target) {
  return static_cast<word>(static_cast<std::int64_t>(target) >> 1);
}

// By rank.
std::vector<std::shared_ptr<helper>> with_group(const std::shared_ptr<helper>& leader);

// The first line of the report on a fault at an address. `what` says what lies there.
breach breach_by_access(arch::memory_access access, word address, bool is_stack_overflow, const char* what);
// For any other signal.
breach breach_by_signal(int signal);
const char* name_of_signal(int signal);

}  // namespace remote
}  // namespace compart::detail
#pragma GCC visibility pop
