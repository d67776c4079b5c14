#pragma once

#include "sealed_line.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote::sealed {

// One copy of a library, in a compartment. After a violation it goes on for the handles that it has.
class sealed_copy final : public helper {
 public:
  // Throws std::runtime_error or `unsupported`.
  sealed_copy(const char* library_name, const helper_policy& policy);
  ~sealed_copy() override;

  void greet(conversation& talk) override;
  bool end() override { return place->end(); }
  bool distrust(const breach& found, word handles) override;
  [[nodiscard]] breach cause_of_death(bool /*is_own*/) const override { return place->cause_of_end(); }

  line& add_line(patience& wait) override;
  // Needs the mutex of the lines.
  void start_thread_of(sealed_line& added) { added.thread.start_from(spawner_, wire::worker_kind::ordinary); }

  piece_pool& rooms() override { return place->memory; }
  int lend_descriptor(conversation& /*talk*/, int descriptor) override {
    return place->descriptors.lend(descriptor);
  }
  int give_descriptor(conversation& /*talk*/, owned_descriptor opened, word handles) override {
    return place->descriptors.adopt(std::move(opened), handles);
  }

  // For a thread of the application's that is ending.
  void end_own_threads();

  // The compartment's C library takes its own locks, as it does round any fork.
  void begin_fork();
  void end_fork(bool is_child);

  const std::shared_ptr<enclosure> place;

 private:
  void forget_other_threads();

  call_deque<sealed_line> lines_;
  guest_thread spawner_;  // starts the threads of all lines but the first, whose own may be busy
  guest_thread* forking_ = nullptr;
  task fork_;
};

// For forks and the program's exit.
void list_copy(const std::shared_ptr<helper>& greeted);

}  // namespace compart::detail::remote::sealed
#pragma GCC visibility pop
