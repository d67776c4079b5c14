#pragma once

#include <compart/runtime/levels.hpp>
#include <deque>

#include "helper/helper.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

class follower_call;

inline std::string_view bytes_in(const void* start, std::size_t size) {
  return {static_cast<const char*>(start), size};
}

// Has the followers do what the leader does in one call, and compares their answers with its. They get the
// leader's inputs at the same addresses, so only pointers to their own memory have to be translated. Until it
// is started, it does nothing. Any step may throw a breach.
class replay {
 public:
  struct plan {
    call_site site;
    const signature& type;
    bool fails_calls, may_differ;
    word handle_scope;  // zero if the call has no handle
    const line* leaders_line;
    word targets[most_variants] = {};
    word call_scope = new_scope();
  };

  replay() = default;
  replay(const replay&) = delete;
  replay& operator=(const replay&) = delete;
  ~replay();

  // Names the life of a handle or a call, for which a pointer's translation is kept.
  static word new_scope();

  void start(std::shared_ptr<lockstep> group, const plan& planned);

  // What the leader is given. Addresses are the leader's.
  void put(word address, std::string_view bytes, bool holds_pointers);
  void write(word address, std::string_view bytes, bool holds_pointers);
  void call(const wire::message& request);
  void answer(const wire::message& answered);
  void unwind();
  void ask_for(wire::service asked, word argument, word pointer_made = 0);
  void refuse_allocation(std::size_t ordinal);
  void offer_random_bytes(std::string_view bytes);
  void note_inside(word start, std::size_t offset);
  void forget_handle(word scope);

  // What the leader said, and what it has at `offset` from a pointer that it gave.
  void expect_result(const wire::message& returned);
  void expect_callback(const signature& type, const wire::message& callback);
  void expect_system_call(const wire::message& call, std::string_view path);
  void expect_bytes(const field& what, word start, std::size_t offset, std::string_view bytes);
  void expect_structs(const record& type, word start, std::size_t offset, std::string_view bytes);
  void expect_pointer(const field& what, word start, std::size_t offset, word pointer);
  void expect_text(const field& what, word start, std::string_view text);

  // Until the followers have caught up.
  void await();

  // A sanitizer's finding in a follower says more than what it led to in another variant.
  breach best_account(const breach& found);

 private:
  struct shared_part;

  template <class Step>
  void each(std::string_view bytes, Step step);

  std::shared_ptr<lockstep> group_;
  std::shared_ptr<shared_part> calls_;
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
