#pragma once

#include <compart/backend/backend.hpp>
#include <compart/backend/remote.hpp>
#include <functional>
#include <list>

#include "loading.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace remote {

class program;
class helper_call;
class helper_image;

// What a table slot's target points to.
struct symbol {
  helper_image* image;  // null once that is gone
  std::string name;
  bool is_patch_entry;
  std::size_t index;  // among its program's
};

class helper_image final : public code_image {
 public:
  helper_image(program& owner, std::string name, std::string bytes)
      : owner_{owner}, name_{std::move(name)}, bytes_{std::move(bytes)} {}
  ~helper_image() override;

  void* function(const char* name) override;
  void* patch_entry(const char* function) override;
  void link(const char* function, void* next, void* instead) override;
  void retire() override;
  void count_calls_in(call_counts& counts) override;

 private:
  friend program;
  struct link_state {
    std::shared_ptr<symbol> next, instead;
  };

  void* find(const std::string& name, bool is_patch_entry);
  void load(loading& talk);
  [[nodiscard]] loaded_image& in(const loading& talk) const { return talk.peer->images[number_]; }
  void send_link(loading& talk, const std::string& function) const;

  program& owner_;
  std::string name_,
      bytes_;  // with no bytes it is the library, from the application's own file or the variants
  std::map<std::string, std::shared_ptr<symbol>> symbols_;
  std::map<std::string, link_state> links_;
  bool is_retired_ = false;
  call_counts* counts_ = nullptr;
  const word number_ = ++made_;
  static inline std::atomic<word> made_;
};

// The process and sealed back ends.
class helper_backend final : public backend {
 public:
  explicit helper_backend(program& code) : program_{code} {}

  ending attempt(level& frame, const library_call& call, result_words& result) const override;
  [[nodiscard]] word instance(const compartment& copy) const override;
  [[nodiscard]] crossing short_cut_for(const signature& type) const override;

 private:
  program& program_;
};

// All that a library's helper has loaded, so that the next one can be given the same.
class program : public remote_copy, private code_editor {
 public:
  explicit program(const remote_order& order);
  ~program() override;
  // Before its first use. Throws std::runtime_error.
  virtual void open();

  [[nodiscard]] const backend& runner() const override { return backend_; }
  code_image& library_code() override { return *library_; }
  void collect_call_counts() override;
  code_editor& editor() override { return *this; }
  code_image* add_image(const char* name, const char* bytes, std::size_t size, os::line& problem) override;
  os::text<96> text_from(code_image& code, const char* function, std::size_t variant) override;
  [[nodiscard]] int helper_process(std::size_t variant) const override;

  [[nodiscard]] std::size_t retired_copies() const override;

  // Null if none has been started.
  [[nodiscard]] std::shared_ptr<helper> current() const;
  // Starts one if none runs. Throws std::runtime_error.
  std::shared_ptr<helper> running_helper();
  // Lets go of one that has ended or is distrusted.
  void forget(const helper& ended);
  // Of all programs, those that were kept for handles which are gone. One that a thread still refers to
  // stays, so that thread calls this afterwards.
  static void drop_unused_helpers();
  [[nodiscard]] bool is_sealed() const { return kind == backend_kind::sealed; }

  word address_of_target(const std::shared_ptr<helper>& in, void* target);

  // The ledger owns it.
  virtual helper_call* new_call(ledger& records, const library_call& call, std::shared_ptr<helper> in);

  // For making a dictionary again.
  static inline constinit ordered_recursive_mutex revival_mutex{lock_rank::revival};

  static void prepare_for_forks();
  static void await_all_groups();
  static void start_all_helpers();

  const char* const library_name;
  const backend_kind kind;
  const address_range own_code;
  const bool runs_own_file;

 protected:
  // Returns the one that takes calls.
  virtual std::shared_ptr<helper> start_helpers() { return start_helper(policy_, {}); }
  std::shared_ptr<helper> start_helper(const helper_policy& policy, const part_in_lockstep& part);

  const helper_policy& policy_;

 private:
  friend helper_image;

  bool set(code_patch* const* patches, std::size_t count, os::line& problem) override;
  bool can_set(code_patch* const* patches, std::size_t count, os::line& problem) override;
  void settle(const code_patch& applied, os::line& remarks) override;
  [[nodiscard]] bool has_own_build(loading& talk) const;
  // Returns for how long threads were stopped.
  os::nanoseconds edit_library(loading& talk, const patch_list& wanted, bool has_had_calls);

  static word resolve(loading& talk, symbol* wanted);
  static std::shared_ptr<symbol> shared_symbol(void* target);

  // For symbols. They need the mutex.
  std::size_t take_index();
  void release_index(std::size_t index);

  void set_up(const std::shared_ptr<helper>& started);
  void keep_for_its_handles(const std::shared_ptr<helper>& started);

  // Does the work with the present helper and its group. If one fails meanwhile all are ended. Where it must
  // run, that throws std::runtime_error; otherwise the next one gets the change with all the rest.
  std::shared_ptr<helper> use_helper(bool must_run, const std::function<void(loading&)>& work);
  // And with the earlier ones that still have handles.
  void change_helpers(bool must_run, const std::function<void(loading&)>& work);

  const helper_backend backend_{*this};
  // For all below.
  ordered_recursive_mutex mutex_{lock_rank::program};
  std::list<helper_image*> images_;
  std::unique_ptr<helper_image> library_;
  patch_list code_patches_;
  std::size_t index_count_ = 0;
  std::vector<std::size_t> free_indices_;
  // These have the mutex of all programs instead.
  std::shared_ptr<helper> current_;
  std::list<std::shared_ptr<helper>> kept_;  // the oldest first
};

}  // namespace remote
}  // namespace compart::detail
#pragma GCC visibility pop
