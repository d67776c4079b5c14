#pragma once

#include "helper/program.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// The lockstep back end: several helpers, each with its own build, of which the first leads.
class variant_program final : public program {
 public:
  explicit variant_program(const remote_order& order);

  void open() override;
  helper_call* new_call(ledger& records, const library_call& call, std::shared_ptr<helper> in) override;

 private:
  std::shared_ptr<helper> start_helpers() override;

  const std::vector<variant_order> variants_;
  const bool is_selective_;
  const char* const version_function_;
  const helper_policy& sanitizer_policy_;
  bool versions_differ_ = false;
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
