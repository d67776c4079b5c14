#pragma once

#include <compart/backend/remote.hpp>
#include <compart/handles/room.hpp>
#include <deque>
#include <map>
#include <memory>

#include "given_files.hpp"
#include "policy.hpp"
#include "region.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace remote {

// Buffers that every helper can reach. It is made when it is first needed, so that a program that makes no
// call has no descriptor of ours. Throws std::runtime_error.
region& zero_copy_region();
bool is_zero_copy(const void* block);

// Of the helper that loads no library.
inline constexpr char self_test_name[] = "self-test";

// A channel, as the application sees it.
struct line {
  line(wire::channel& channel, wire::spinner waiting) : link{channel}, spinner{waiting} {}

  wire::channel& link;
  wire::spinner spinner;
  std::uint32_t seen = 0, sent = 0;
  pid_t owner = 0;  // a thread; each has its own, so that a library's thread_local data works
  word user = 0;    // the same, by a number that no later thread gets
  bool has_new_user = false;
  std::atomic<bool> is_busy = false;  // the helper has the turn
};

class helper;
class checked_copies;

// Outlives its helper in the handles that it made.
struct lifetime_of_helper final : room_owner {
  void take_back(const room& lent) const override;

  std::weak_ptr<helper> running;
  std::atomic<bool> is_over = false;
  std::atomic<std::size_t> handles = 0;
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

// One running compart-host.
class helper {
 public:
  // Its first message is still to be awaited. Throws std::runtime_error.
  static std::shared_ptr<helper> start(const char* library_name, const helper_policy& policy,
                                       const part_in_lockstep& part = {});
  helper(const char* library_name, const helper_policy& policy, const part_in_lockstep& part);
  helper(const helper&) = delete;
  helper& operator=(const helper&) = delete;
  ~helper() { end(); }

  // Kills and reaps it, and its group. False if it had been ended already.
  bool end();

  [[nodiscard]] bool is_over() const { return lifetime->is_over.load(std::memory_order_relaxed); }
  [[nodiscard]] bool has_exited() const;

  // For one that has exited or announced its death. `is_own` says that the caller's thread there failed.
  [[nodiscard]] breach cause_of_death(bool is_own) const;

  // Zero unless this helper can reach the buffer with no copy.
  [[nodiscard]] word view_of_zero_copy(word pointer, std::size_t size) const;

  void pass_on_file_size_limit() {
    if (files.lacks_size_limit() && !has_exited()) files.pass_on_size_limit(process_id, library);
  }

  // False on failure.
  [[nodiscard]] bool send_descriptor(int descriptor) const;

  static void prepare_for_forks();

  [[nodiscard]] bool is_variant() const { return !variant_name.empty(); }

  const char* const library;
  const variant_order* const variant;
  const std::string variant_name;
  const wire::file_rights file_rights;
  const std::size_t rank, mirrored;
  const bool has_sanitizer;
  const word arena_address = is_variant() ? wire::arena_in_variant : wire::arena_in_helper;
  std::shared_ptr<helper_group> group;  // of a leader, from before its first call
  const word number = ++started;        // tells it from any other that has had its address
  const std::shared_ptr<lifetime_of_helper> lifetime = std::make_shared<lifetime_of_helper>();
  const os::file_identity root = os::identity_of("/");
  given_files files;
  region arena;
  wire::header& shared;
  pid_t process_id = 0;
  word stubs = 0, library_base = 0;

  ordered_mutex lines_mutex{
      lock_rank::helper_lines};  // also for the use of the first line, and for the callbacks
  call_deque<line> lines;
  std::size_t lines_checked = 0;
  std::atomic<std::size_t> line_count = 1;
  std::map<const field*, word> loose_callbacks;  // given in calls that have no handle
  ordered_recursive_mutex descriptor_mutex{lock_rank::helper_descriptors};

 private:
  void spawn(const std::string& path, const std::vector<int>& descriptors, const char* const* variables);
  void abandon_in_child();

  static inline std::atomic<word> started;
  std::size_t zero_copy_size_ = 0;
  kept_descriptor control_, lifeline_, process_, report_;
};

// By rank.
std::vector<std::shared_ptr<helper>> with_group(const std::shared_ptr<helper>& leader);

}  // namespace remote
}  // namespace compart::detail
#pragma GCC visibility pop
