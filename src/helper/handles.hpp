#pragma once

#include <compart/handles/record.hpp>
#include <list>
#include <optional>

#include "lent_memory.hpp"
#include "mirrors.hpp"

// What the application remembers of a handle that lives in a helper.

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace remote {

// Something of the application's that a helper may name: a callback, user data or a file.
struct grant {
  const field* what;
  word value;
  bool is_kept;
  bool is_answer = false;  // of a callback
  word stream = 0;         // of a FILE: its stand-in there
  int relayed_number = 0;
  std::shared_ptr<owned_descriptor> opened{};  // of a path, for variants
};

struct lent_descriptor {
  int own = -1, in_helper = -1;
  bool is_kept = false;
};

// A block from an allocator hook. The library gets one from the helper's malloc in its place.
struct hooked_block {
  word original, user_data;
  std::size_t size;
};

// What handles that share memory have in common.
struct holdings {
  call_map<word, hooked_block> hooked;  // by the stand-in's address
  known_callback free_hook;
  bool writes_file = false;
  std::list<mirror_group> mirrors;
  std::map<const field*, loan_list> standing;  // buffers that the library goes on using

  void return_hooked_blocks(lifetime_of_helper& of);
};

// The helper that a handle is in. Other threads may be reading it while a dictionary is made again.
class home_of_handle {
 public:
  explicit home_of_handle(std::shared_ptr<lifetime_of_helper> first) { move_to(std::move(first)); }
  home_of_handle(const home_of_handle&) = delete;
  home_of_handle& operator=(const home_of_handle&) = delete;
  ~home_of_handle() { --present_.load()->handles; }

  void move_to(std::shared_ptr<lifetime_of_helper> next) {
    ++next->handles;
    present_ = all_.emplace_back(std::move(next)).get();
  }

  [[nodiscard]] const std::shared_ptr<lifetime_of_helper>& latest() const { return all_.back(); }
  lifetime_of_helper& operator*() const { return *present_; }
  lifetime_of_helper* operator->() const { return present_; }
  bool operator==(const std::shared_ptr<lifetime_of_helper>& other) const { return present_ == other.get(); }

 private:
  std::atomic<lifetime_of_helper*> present_;
  std::vector<std::shared_ptr<lifetime_of_helper>> all_;
};

class remote_handle {
 public:
  remote_handle(const record& type, std::shared_ptr<lifetime_of_helper> helper_lifetime);
  remote_handle(const remote_handle&) = delete;
  remote_handle& operator=(const remote_handle&) = delete;
  ~remote_handle();

  // Null if no helper made it.
  static std::shared_ptr<remote_handle> at(word address);
  static void list(const std::shared_ptr<remote_handle>& made);
  // Does here what the library's destroying it does.
  void end();

  // Becomes the same thing as another, in that one's helper.
  void take_over(const remote_handle& fresh);

  [[nodiscard]] bool is_lost() const { return is_spoilt || home->is_over; }

  const record& layout;
  home_of_handle home;
  word number = replay::new_scope();
  word own_address = 0;           // of the application's struct, or of a stand-in for the library's
  std::atomic<word> address = 0;  // in the helper
  block shadow;                   // of the application's struct
  // Of each field that is the library's: what the application was shown, and what the library has.
  call_vector<std::pair<word, word>> substitutes;
  call_vector<grant> grants;
  std::map<const field*, std::shared_ptr<loan_list>> kept;
  loan_list pending_input, pinned;
  std::shared_ptr<holdings> shared = std::make_shared<holdings>();
  std::map<std::string, word> last_answers;  // of the getters that must work when it is lost
  std::string last_message;
  lent_descriptor descriptor;  // the library would have closed the application's
  bool pins_buffers = false, is_listed = false;
  bool is_still_in_use = false;         // by a call that the application has left
  std::atomic<bool> is_spoilt = false;  // a call on it was cut short, though its helper lives
};

using handle_pointer = std::shared_ptr<remote_handle>;

// In place of a library's function, which the application can only pass back. Zero if there are too many.
word token_for_function(word offset);
std::optional<word> function_behind_token(word token);

}  // namespace remote
}  // namespace compart::detail
#pragma GCC visibility pop
