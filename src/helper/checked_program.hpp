#pragma once

#include "program.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// The process back end under compart check.
class checked_program final : public program {
 public:
  using program::program;

  helper_call* new_call(ledger& records, const library_call& call, std::shared_ptr<helper> in) override;

  // Once, as the plug-in starts.
  static void prepare_process();

 private:
  std::shared_ptr<helper> start_helpers() override;
  void count(const library_call& call);

  std::atomic<std::size_t> slots_listed_ = 0;
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
