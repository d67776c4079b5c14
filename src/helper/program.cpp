#include "program.hpp"

#include <compart/describe/patch_format.hpp>
#include <compart/os/elf_module.hpp>
#include <compart/shared.hpp>
#include <compart/table/registry.hpp>
#include <filesystem>
#include <set>

#include "lockstep/lockstep.hpp"
#include "reports.hpp"
#include "sanitizers.hpp"

namespace compart::detail::remote {
namespace {

// For the set, and for each one's pointer to its helper.
constinit ordered_mutex programs_mutex{lock_rank::programs};

std::set<program*>& programs() {
  static auto& all = *new std::set<program*>;
  return all;
}

// What they find is reported by the threads that drive them.
void await_followers_of(const std::shared_ptr<helper>& leader) try {
  if (leader != nullptr && !leader->is_over() && leader->followers != nullptr) leader->followers->await();
} catch (const breach&) {  // NOLINT(bugprone-empty-catch)
}

}  // namespace

void program::change_helper(bool must_run, const std::function<void(loading&)>& work) {
  const os::locked lock{mutex_};
  const os::errno_keeper keeper;
  // A helper that has died idle is not the change's fault.
  for (int tries = must_run ? 3 : 1; tries-- != 0;) {
    const std::shared_ptr<helper> running = must_run ? running_helper() : current();
    if (running == nullptr || running->is_over()) return;
    try {
      if (running->followers != nullptr) running->followers->await();
      for (const std::shared_ptr<helper>& each : with_followers(running)) {
        loading talk{each};
        work(talk);
      }
      return;
    } catch (const breach& found) {
      if (running->end()) report_outside_call(library_name, found);
      forget(*running);
      if (must_run && (!found.is_bystander || tries == 0)) refuse("the helper failed: {}", found.described());
    } catch (const unsupported& error) {
      running->end();
      forget(*running);
      if (must_run) refuse("{}", error.why);
    }
  }
}

program::program(const remote_order& order)
    : library_name{order.library},
      own_code{order.own_code},
      runs_own_file{order.size == 0 && order.variant_count == 0},
      variants_{order.variants, order.variants + order.variant_count},
      is_selective_{order.is_selective},
      policy_{policy_with(order.system_calls, !variants_.empty())},
      sanitizer_policy_{variants_.empty() ? policy_
                                          : policy_with(with_calls_of_sanitizers(order.system_calls), true)} {
  library_ = order.size == 0
                 ? std::make_unique<helper_image>(
                       *this, std::filesystem::absolute(os::module_containing(own_code.data()).path()), "")
                 : std::make_unique<helper_image>(*this, order.name, std::string{order.bytes, order.size});
  images_.push_back(library_.get());
  // So that a bad file is refused now. The application's own is known to load.
  if (!runs_own_file) running_helper();
  for (std::size_t rank = 1; rank < variants_.size() && order.version_function != nullptr; ++rank) {
    const auto version_in = [&](std::size_t variant) -> std::string {
      return text_from(*library_, order.version_function, variant).c_str();
    };
    if (version_in(rank) != version_in(0)) version_function_ = order.version_function;
  }
  const os::locked lock{programs_mutex};
  programs().insert(this);
}

program::~program() {
  const std::shared_ptr<helper> last = current();
  await_followers_of(last);
  if (last != nullptr) last->end();
  library_.reset();
  const os::locked lock{programs_mutex};
  programs().erase(this);
}

std::shared_ptr<helper> program::current() const {
  const os::locked lock{programs_mutex};
  return current_;
}

int program::helper_process(std::size_t variant) const {
  const std::shared_ptr<helper> running = current();
  return running != nullptr && !running->is_over() ? with_followers(running)[variant]->process_id : 0;
}

bool program::may_differ_in(const signature& type) const {
  return version_function_ != nullptr && ((type.parameters.count == 0 && !has_handles(type)) ||
                                          std::strcmp(type.name, version_function_) == 0);
}

void program::forget(const helper& ended) {
  std::shared_ptr<helper> dropped;
  const os::locked lock{programs_mutex};
  if (current_.get() == &ended) dropped.swap(current_);
}

std::shared_ptr<helper> program::running_helper() {
  std::shared_ptr<helper> running = current();
  if (running != nullptr && !running->is_over()) return running;
  const os::locked lock{mutex_};
  running = current();
  if (running != nullptr && !running->is_over()) return running;
  std::shared_ptr<helper> started = start_helpers();
  const os::locked publishing{programs_mutex};
  return current_ = started;
}

std::shared_ptr<helper> program::start_helpers() {
  if (variants_.empty()) return start_helper({});
  std::vector<std::shared_ptr<helper>> all;
  for (const variant_order& each : variants_) {
    try {
      all.push_back(
          start_helper({&each, all.size(), all.empty() ? 0 : all.front()->arena.memory.capacity()}));
    } catch (const std::runtime_error& error) {
      refuse("variant {:?}: {}", each.name, error.what());
    }
  }
  if (all.size() > 1) lockstep::join(all, is_selective_);
  return all.front();
}

std::shared_ptr<helper> program::start_helper(const part_in_lockstep& part) {
  // Whatever killed the last one may kill this one too, and a sanitizer may not fit where ASLR has put
  // things.
  constexpr int most_tries = 20;
  const bool has_runtime = part.variant != nullptr && part.variant->runtime.size != 0;
  for (int tries = 1;; ++tries) {
    auto started = std::make_shared<helper>(library_name, has_runtime ? sanitizer_policy_ : policy_, part);
    try {
      loading talk{started};
      talk.greet();
      for (helper_image* each : images_) each->load(talk);
      for (const helper_image* each : images_) {
        for (const auto& [function, state] : each->links_) each->send_link(talk, function);
      }
      return started;
    } catch (const breach& found) {
      if (!found.is_bystander || tries == most_tries)
        refuse("its helper failed as it started: {}", found.what);
    } catch (const unsupported& error) {
      refuse("{}", error.why);
    }
  }
}

word program::resolve(loading& talk, symbol* wanted) {
  if (wanted == nullptr || wanted->image == nullptr) return 0;
  const std::size_t rank = talk.peer->rank;
  if (wanted->helper_number[rank] == talk.peer->number) return wanted->address[rank];
  word address = talk.find(wanted->image->module_[rank], wanted->name);
  if (address != 0 && wanted->is_patch_entry)
    address = talk.read_word(address + offsetof(patch_link<void*>, entry));
  wanted->address[rank] = address;
  wanted->helper_number[rank] = talk.peer->number;
  return address;
}

// A caller that reads a newer helper's address has a helper that has ended, and that runs nothing.
word program::address_of_target(const std::shared_ptr<helper>& in, void* target) {
  auto* wanted = static_cast<symbol*>(target);
  if (wanted->helper_number[in->rank] == in->number) return wanted->address[in->rank];
  const os::locked lock{mutex_};
  if (in->is_over()) throw in->cause_of_death(false);
  loading talk{in};
  return resolve(talk, wanted);
}

std::shared_ptr<symbol> program::shared_symbol(void* target) {
  const auto* wanted = static_cast<symbol*>(target);
  return wanted != nullptr ? wanted->image->symbols_.at(wanted->name) : nullptr;
}

code_image* program::add_image(const char* name, const char* bytes, std::size_t size, os::line& problem) try {
  auto added = std::make_unique<helper_image>(*this, name, std::string{bytes, size});
  const os::locked lock{mutex_};
  change_helper(true, [&](loading& talk) { added->load(talk); });
  images_.push_back(added.get());
  return added.release();
} catch (const std::runtime_error& error) {
  problem.add("{}", error.what());
  return nullptr;
}

os::text<96> program::text_from(code_image& code, const char* function, std::size_t variant) try {
  os::text<96> text;
  auto* wanted = static_cast<symbol*>(code.function(function));
  change_helper(true, [&](loading& talk) {
    wire::message request{wire::verb::call, 1, 0, resolve(talk, wanted), 0, {}};
    if (request.subject == 0 || talk.peer->rank != variant) return;
    talk.exchange(request);
    text.add("{}", printable(talk.read_text(request.values[0], 4'096)));
  });
  return text;
} catch (const std::runtime_error&) {
  return {};
}

// A fork cannot wait for the locks that are held while a helper works. Changes are made under the lock of the
// repairs, for which it does wait, so what they guard is whole.
void program::prepare_for_forks() {
  process().forks->add({lock_rank::programs, [] { programs_mutex.lock(); }, [] { programs_mutex.unlock(); },
                        [] {
                          for (program* each : programs())
                            new (&each->mutex_) ordered_recursive_mutex{lock_rank::program};
                          new (&revival_mutex) ordered_recursive_mutex{lock_rank::revival};
                          programs_mutex.unlock();
                        }});
  hold_across_forks<lock_rank::policies>();
  hold_across_forks<lock_rank::constants>();
}

// One that cannot start says why when a call needs it.
void program::start_all_helpers() {
  const os::errno_keeper keeper;
  const shared_scope sharing;
  // No copy goes while this is held.
  const os::locked no_changes{mutex_of_repairs()};
  programs_mutex.lock();
  const std::vector<program*> all{programs().begin(), programs().end()};
  programs_mutex.unlock();
  for (program* each : all) {
    try {
      each->running_helper();
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
    }
  }
}

void program::await_all_followers() {
  std::vector<std::shared_ptr<helper>> leaders;
  {
    const os::locked lock{programs_mutex};
    for (const program* each : programs()) leaders.push_back(each->current_);
  }
  std::ranges::for_each(leaders, await_followers_of);
}

}  // namespace compart::detail::remote
