#pragma once

#include "given_files.hpp"
#include "helper.hpp"
#include "pacing.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// Buffers that every helper process can reach. It is made when it is first needed, so that a program that
// makes no call has no descriptor of ours. Throws std::runtime_error.
region& zero_copy_region();
bool is_zero_copy(const void* block);

// Of the helper that loads no library.
inline constexpr char self_test_name[] = "self-test";

class helper_process;

// A channel, as the application sees it.
class channel_line final : public line {
 public:
  channel_line(helper_process& other, wire::channel& channel, pacing::freedom given)
      : pace{channel, given}, peer_{other}, link_{channel} {}

  void take_turn(wire::message& message, patience& wait) override {
    send(message, wait);
    receive(message, wait);
  }
  void take_saved(wire::saved_callbacks& into) override;
  bool halt(patience& wait) override;
  [[nodiscard]] bool was_heard() const override;

  void send(const wire::message& message, patience& wait);
  void receive(wire::message& message, patience& wait);

  pacing pace;

 private:
  void sleep_until_news(patience& wait);
  // Returns the time that counts against the limit.
  os::nanoseconds sleep_once(os::nanoseconds most, const patience& wait);
  // Ends the system call that the library may be blocked in.
  void interrupt(patience& wait);

  helper_process& peer_;
  wire::channel& link_;
  std::uint32_t seen_ = 0;
};

// One running compart-host.
class helper_process final : public helper {
 public:
  // Its first message is still to be awaited. Throws std::runtime_error.
  helper_process(const char* library_name, const helper_policy& policy, const part_in_lockstep& part);
  ~helper_process() override { end(); }

  void greet(conversation& talk) override;
  // Kills and reaps it.
  bool end() override;
  [[nodiscard]] bool has_exited() const;
  [[nodiscard]] breach cause_of_death(bool is_own) const override;

  channel_line& add_line(patience& wait) override;
  // Needs the mutex of the lines.
  word ask_manager(patience& wait, wire::service asked, std::size_t index, word detail = 0);

  piece_pool& rooms() override { return arena; }
  [[nodiscard]] word view_of_zero_copy(word pointer, std::size_t size) const override;

  int lend_descriptor(conversation& talk, int descriptor) override;
  bool note_descriptor(int descriptor) override { return files.note(descriptor); }
  void pass_on_file_size_limit() override {
    if (files.lacks_size_limit() && !has_exited()) files.pass_on_size_limit(process_id, library);
  }

  static void prepare_for_forks();

  given_files files;
  region arena;
  wire::header& shared;

 private:
  void spawn(const std::string& path, const std::vector<int>& descriptors, const char* const* variables);
  // False on failure.
  [[nodiscard]] bool send_descriptor(int descriptor) const;
  void abandon_in_child();

  // The first is served by the helper's main thread, which only starts the others.
  call_deque<channel_line> channels_;
  std::atomic<std::size_t> channel_count_ = 1;
  ordered_recursive_mutex descriptor_mutex_{lock_rank::helper_descriptors};
  std::size_t zero_copy_size_ = 0;
  pacing::freedom freedom_;
  kept_descriptor control_, lifeline_, process_, report_;
};

// For variants and compart check, which always run in processes.
inline helper_process& process_of(helper& known) { return static_cast<helper_process&>(known); }

}  // namespace compart::detail::remote
#pragma GCC visibility pop
