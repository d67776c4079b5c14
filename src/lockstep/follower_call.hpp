#pragma once

#include <list>
#include <optional>
#include <set>

#include "helper/conversation.hpp"
#include "lockstep.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// What the followers are told of a call. A scope is the life of a handle or a call, for which a pointer's
// translation is kept.
struct call_plan {
  call_site site;
  const signature& type;
  bool fails_calls, may_differ;
  word handle_scope;  // zero if the call has no handle
  word call_scope;
  const line* leaders_line;
  word user;  // of that line
  word targets[most_variants] = {};
};

// One follower's part in a leader_call. Addresses are the leader's. The application is never called for it.
class follower_call final : public conversation {
 public:
  follower_call(follower& who, const lockstep& group, const call_plan& planned);

  void put(word address, std::string_view bytes, bool holds_pointers);
  void write_as_leader(word address, std::string_view bytes, bool holds_pointers);
  void serve_as_leader(wire::service asked, word argument, word pointer_made);
  void tell(wire::message sent);
  void leave_callback();
  void note_inside(word start, std::size_t offset);

  void expect_result(result_words leaders);
  void expect_callback(const signature& type, const wire::message& leaders);
  void expect_system_call(const wire::message& leaders, std::string_view path);
  void expect_bytes(const field& what, word start, std::size_t offset, std::string_view leaders);
  void expect_structs(const record& type, word start, std::size_t offset, std::string_view leaders);
  void expect_pointer(const field& what, word start, std::size_t offset, word leaders);
  void expect_text(const field& what, word start, std::string_view leaders);

  std::optional<breach> pending_finding();

  std::set<std::size_t> refused_allocations;
  std::list<std::string> leaders_random_bytes;

 private:
  void on_system_call(wire::message& message) override;
  std::string random_bytes(std::size_t size) override;

  // Serves what it needs for itself, until it returns or asks for something that the leader has to ask too.
  void hear(const wire::message& wanted, std::string_view path = {});
  bool is_same_request(const wire::message& wanted, std::string_view path);
  word serve_hook(const signature& type);
  void open_leaders_pages();

  [[nodiscard]] word translated(word leaders) const;
  [[nodiscard]] std::string with_pointers_translated(std::string_view bytes) const;
  [[nodiscard]] bool is_mirrored(word address) const;
  void fetch(void* to, word start, std::size_t offset, std::size_t size);
  void compare(const field& what, word leaders, word own);
  void compare_fields(const record& type, const char* leaders, const char* own);
  [[nodiscard]] word scope_for(const field& what) const;
  [[nodiscard]] static std::string action_in(const wire::message& said);
  [[noreturn]] void disagree(const std::string& how) const;

  follower& who_;
  const lockstep& group_;
  const call_plan& planned_;
  channel_line* channel_ = nullptr;
  wire::message heard_{};
  std::size_t allocations_ = 0;
  bool is_running_ = false, is_asking_ = false;
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
