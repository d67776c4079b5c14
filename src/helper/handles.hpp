#pragma once

// What the application remembers of a handle that lives in a helper.

#include <compart/marshal/isolated_memory.hpp>
#include <optional>

#include "conversation.hpp"
#include "file_families.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// A FILE or a descriptor whose reads and writes the application does for a helper.
struct relayed_file {
  const field* what;
  word value;
  bool is_stream, is_kept;
  library_address stream{};  // a FILE's stand-in there
  int number = 0;
  std::shared_ptr<owned_descriptor> opened{};  // of a path, for variants
};

struct lent_descriptor {
  int own = -1, in_helper = -1;
  bool is_kept = false;
};

// Names the life of a handle or a call.
word new_number();

class remote_resources final : public mirrored_resources {
 public:
  explicit remote_resources(std::shared_ptr<lifetime_of_helper> home) : home_{std::move(home)} {
    keep(home_);
  }
  ~remote_resources() override { keep(nullptr); }
  [[nodiscard]] bool is_lost() const override { return home_->is_over || is_damaged; }

  // The helper that has to go on for their sake, if any.
  void keep(std::shared_ptr<lifetime_of_helper> wanted) {
    if (wanted != nullptr) ++wanted->keepers;
    kept_.swap(wanted);
    if (wanted != nullptr) --wanted->keepers;
  }

  const word number = new_number();
  std::atomic<bool> is_damaged = false;  // by a violation that their helper has outlasted
  bool writes_file = false;
  std::vector<file_family> families;

 private:
  std::shared_ptr<lifetime_of_helper> home_, kept_;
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

class remote_handle final : public backend_state {
 public:
  explicit remote_handle(std::shared_ptr<lifetime_of_helper> first_home) : home{std::move(first_home)} {}

  [[nodiscard]] bool is_lost() const override { return home->is_over; }
  void end() override;

  home_of_handle home;
  word number = new_number();
  call_vector<relayed_file> files;
  lent_descriptor descriptor;                // the library would have closed the application's
  std::map<std::string, word> last_answers;  // of the getters that must work when it is lost
  std::string renumbered_text;
  std::vector<handle_record*> twins;  // of a dictionary, in other helpers; under the mutex of revival
  bool is_still_in_use = false;       // by a call that the application has left
};

// Null unless a helper made it.
inline remote_handle* remote_part_of(const handle_record* handle) {
  return handle != nullptr ? static_cast<remote_handle*>(handle->state) : nullptr;
}

inline remote_resources* remote_resources_of(const handle_record& handle) {
  return handle.resources != nullptr ? static_cast<remote_resources*>(handle.resources->state) : nullptr;
}

// In place of a library's function. Unless it is the wrapper's equivalent, the application can only pass it
// back. Zero if there are too many.
word token_for_function(word offset, word equivalent);

struct library_function {
  word offset;
  bool has_equivalent;
};
std::optional<library_function> function_behind_token(word token);

}  // namespace compart::detail::remote
#pragma GCC visibility pop
