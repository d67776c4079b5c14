#include "variant_program.hpp"

#include <compart/table/registry.hpp>

#include "helper/sanitizers.hpp"
#include "leader_call.hpp"

namespace compart::detail::remote {

variant_program::variant_program(const remote_order& order)
    : program{order},
      variants_{order.variants, order.variants + order.variant_count},
      is_selective_{order.is_selective},
      version_function_{order.version_function},
      sanitizer_policy_{policy_with(with_calls_of_sanitizers(order.system_calls), true)} {}

void variant_program::open() {
  program::open();
  const auto version_in = [&](std::size_t variant) -> std::string {
    return text_from(library_code(), version_function_, variant).c_str();
  };
  for (std::size_t rank = 1; rank < variants_.size() && version_function_ != nullptr; ++rank)
    versions_differ_ |= version_in(rank) != version_in(0);
}

helper_call* variant_program::new_call(ledger& records, const library_call& call,
                                       std::shared_ptr<helper> in) {
  if (in->group == nullptr) return program::new_call(records, call, std::move(in));
  // Builds of different versions are expected to differ in what they say of themselves.
  const signature& type = call.type;
  const bool may_differ = versions_differ_ && ((type.parameters.count == 0 && !has_handles(type)) ||
                                               std::strcmp(type.name, version_function_) == 0);
  return new leader_call{records, call, *this, std::move(in), may_differ};
}

std::shared_ptr<helper> variant_program::start_helpers() {
  std::vector<std::shared_ptr<helper>> all;
  for (const variant_order& each : variants_) {
    try {
      all.push_back(start_helper(each.runtime.size != 0 ? sanitizer_policy_ : policy_,
                                 {&each, all.size(), all.empty() ? 0 : all.front()->rooms().capacity()}));
    } catch (const std::runtime_error& error) {
      refuse("variant {:?}: {}", each.name, error.what());
    }
  }
  if (all.size() > 1) lockstep::join(all, is_selective_);
  return all.front();
}

}  // namespace compart::detail::remote
