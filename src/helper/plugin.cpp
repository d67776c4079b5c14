// compart-remote.so: fills a library's slots with calls to a helper process, or to a sealed copy.

#include <compart/start/start.hpp>

#include "checked_program.hpp"
#include "helper_process.hpp"
#include "lockstep/variant_program.hpp"
#include "sealed/sealed.hpp"
#include "wire/check_log.hpp"

namespace compart::detail::remote {
namespace {

std::unique_ptr<program> program_for(const remote_order& order) {
  if (order.variant_count != 0) return std::make_unique<variant_program>(order);
  if (wire::check_log::of_process() != nullptr && order.kind == backend_kind::process)
    return std::make_unique<checked_program>(order);
  return std::make_unique<program>(order);
}

remote_copy* make_copy(const remote_order& order, os::line& problem) try {
  std::unique_ptr<program> made = program_for(order);
  made->open();
  return made.release();
} catch (const std::runtime_error& error) {
  problem.add("{}", error.what());
  return nullptr;
}

constinit std::atomic<bool> are_helpers_tested;

void* allocate_zero_copy(std::size_t size) try {
  if (!are_helpers_tested) return aligned_alloc(arch::page_size, round_up(size, arch::page_size));
  zero_copy_region().replace_lost_file();
  const region::piece taken = zero_copy_region().take(size);
  if (taken.is_new) zero_copy_region().share_rest_of_page(taken);
  return taken.size != 0 ? zero_copy_region().memory.at(taken.offset) : nullptr;
} catch (const std::runtime_error& error) {
  os::say("there are no zero-copy buffers: {}.", error.what());
  return nullptr;
}

bool release_zero_copy(void* block, std::size_t size) {
  if (!is_zero_copy(block)) return false;
  region& buffers = zero_copy_region();
  buffers.give_back(address_of(block) - buffers.memory.mapped().begin, size);
  return true;
}

// A helper with no library has to start, and to be stopped from making a socket.
std::string self_test() try {
  if (are_helpers_tested) return "";
  loading talk{start_helper_as<helper_process>(+self_test_name, policy_with(""), part_in_lockstep{})};
  talk.greet();
  talk.ask_for(wire::service::try_forbidden_call);
  return "a helper's policy did not stop a forbidden system call in the self-test";
} catch (const breach& found) {
  are_helpers_tested = found.kind == violation_kind::system_call;
  return are_helpers_tested ? "" : "a helper cannot be confined: " + found.what;
} catch (const std::runtime_error& error) {
  return error.what();
}

bool prepare(backend_kind kind, os::line& problem) {
  const std::string failure = kind == backend_kind::sealed ? sealed::prepare_process() : self_test();
  problem.add("{}", failure);
  return failure.empty();
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const remote_services* compart_start_remote() {
  static constexpr remote_services services{prepare, make_copy, allocate_zero_copy, release_zero_copy,
                                            program::start_all_helpers};
  start();
  [[maybe_unused]] static const int is_prepared =
      (helper_process::prepare_for_forks(), program::prepare_for_forks(), checked_program::prepare_process(),
       std::atexit(program::await_all_groups));
  return &services;
}

}  // namespace compart::detail::remote
