#include "program.hpp"

#include <compart/describe/patch_format.hpp>
#include <compart/fault/report.hpp>
#include <compart/os/elf_module.hpp>
#include <compart/shared.hpp>
#include <compart/table/registry.hpp>
#include <filesystem>
#include <set>

#include "call.hpp"
#include "helper_process.hpp"
#include "reports.hpp"
#include "sealed/sealed.hpp"

namespace compart::detail::remote {
namespace {

// For the set, and for each one's pointer to its helper.
constinit ordered_mutex programs_mutex{lock_rank::programs};

std::set<program*>& programs() {
  static auto& all = *new std::set<program*>;
  return all;
}

// What they find is reported by the threads that drive them.
void await_group_of(const std::shared_ptr<helper>& leader) try {
  if (leader != nullptr && !leader->is_over() && leader->group != nullptr) leader->group->await();
} catch (const breach&) {  // NOLINT(bugprone-empty-catch)
}

}  // namespace

std::shared_ptr<helper> program::use_helper(bool must_run, const std::function<void(loading&)>& work) {
  const os::locked lock{mutex_};
  const os::errno_keeper keeper;
  // A helper that has died idle is not the change's fault.
  for (int tries = must_run ? 3 : 1; tries-- != 0;) {
    std::shared_ptr<helper> running = must_run ? running_helper() : current();
    if (running == nullptr || running->is_over()) break;
    try {
      if (running->group != nullptr) running->group->await();
      for (const std::shared_ptr<helper>& each : with_group(running)) {
        loading talk{each};
        work(talk);
      }
      return running;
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
  return nullptr;
}

void program::change_helpers(bool must_run, const std::function<void(loading&)>& work) {
  const os::locked lock{mutex_};
  const os::errno_keeper keeper;
  const std::shared_ptr<helper> changed = use_helper(must_run, work);
  programs_mutex.lock();
  const std::vector<std::shared_ptr<helper>> earlier{kept_.begin(), kept_.end()};
  programs_mutex.unlock();
  for (const std::shared_ptr<helper>& each : earlier) {
    if (each == changed || each->is_over()) continue;
    // It must not go on without a fix that is said to be in force.
    const auto give_up = [&](const breach& found) {
      if (each->end()) report_outside_call(library_name, found);
    };
    try {
      loading talk{each};
      work(talk);
    } catch (const breach& found) {
      give_up(found);
    } catch (const unsupported& error) {
      give_up({violation_kind::crash, error.why});
    } catch (const std::runtime_error& error) {
      give_up({violation_kind::crash, error.what()});
    }
  }
}

program::program(const remote_order& order)
    : library_name{order.library},
      kind{order.kind},
      own_code{order.own_code},
      runs_own_file{order.size == 0 && order.variant_count == 0},
      policy_{policy_with(order.system_calls, order.variant_count != 0)} {
  library_ = order.size == 0
                 ? std::make_unique<helper_image>(
                       *this, std::filesystem::absolute(os::module_containing(own_code.data()).path()), "")
                 : std::make_unique<helper_image>(*this, order.name, std::string{order.bytes, order.size});
  images_.push_back(library_.get());
}

void program::open() {
  // So that a bad file is refused now. The application's own is known to load.
  if (!runs_own_file) running_helper();
  const os::locked lock{programs_mutex};
  programs().insert(this);
}

program::~program() {
  const std::shared_ptr<helper> last = current();
  await_group_of(last);
  if (last != nullptr) last->end();
  for (const std::shared_ptr<helper>& each : kept_) each->end();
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
  return running != nullptr && !running->is_over() ? with_group(running)[variant]->process_id : 0;
}

std::size_t program::retired_copies() const {
  const os::locked lock{programs_mutex};
  return static_cast<std::size_t>(std::ranges::count_if(kept_, [](const std::shared_ptr<helper>& each) {
    return each->lifetime->is_retired && !each->is_over();
  }));
}

// Variants make the same calls as their leader, and one that has ended did this then.
void program::collect_call_counts() {
  const os::locked lock{programs_mutex};
  if (current_ != nullptr && !current_->is_over()) current_->counted.collect();
  for (const std::shared_ptr<helper>& each : kept_) each->counted.collect();
}

helper_call* program::new_call(ledger& records, const library_call& call, std::shared_ptr<helper> in) {
  return new helper_call{records, call, *this, std::move(in)};
}

void program::forget(const helper& ended) {
  std::shared_ptr<helper> dropped;
  const os::locked lock{programs_mutex};
  if (current_.get() == &ended) dropped.swap(current_);
}

void program::drop_unused_helpers() {
  std::list<std::shared_ptr<helper>> dropped;
  const os::locked lock{programs_mutex};
  for (program* owner : programs()) {
    for (auto next = owner->kept_.begin(); next != owner->kept_.end();) {
      const auto each = next++;
      // In this order, since a call that is under way may yet make a handle.
      if ((*each)->is_over() || (each->use_count() == 1 && (*each)->lifetime->keepers == 0))
        dropped.splice(dropped.end(), owner->kept_, each);
    }
  }
}

// Hostile input can cause violations without end, and each may leave a helper with one handle that lasts.
void program::keep_for_its_handles(const std::shared_ptr<helper>& started) {
  constexpr std::size_t most_kept = 64;
  drop_unused_helpers();
  std::shared_ptr<helper> oldest;
  {
    const os::locked lock{programs_mutex};
    kept_.push_back(started);
    if (kept_.size() <= most_kept) return;
    oldest = kept_.front();
    kept_.pop_front();
  }
  static report_limiter limiter;
  if (oldest->end() && limiter.admits()) {
    os::say(
        "{} has {} copies that have had a violation and still have handles, so the oldest one's are "
        "poisoned.",
        library_name, most_kept);
  }
}

std::shared_ptr<helper> program::running_helper() {
  std::shared_ptr<helper> running = current();
  if (running != nullptr && running->takes_new_handles()) return running;
  const os::locked lock{mutex_};
  running = current();
  if (running != nullptr && running->takes_new_handles()) return running;
  std::shared_ptr<helper> started = start_helpers();
  if (is_sealed()) keep_for_its_handles(started);
  const os::locked publishing{programs_mutex};
  return current_ = started;
}

void program::set_up(const std::shared_ptr<helper>& started) {
  loading talk{started};
  talk.greet();
  for (helper_image* each : images_) each->load(talk);
  for (const helper_image* each : images_) {
    for (const auto& [function, state] : each->links_) each->send_link(talk, function);
  }
  edit_library(talk, code_patches_, false);
}

std::shared_ptr<helper> program::start_helper(const helper_policy& policy, const part_in_lockstep& part) {
  // Whatever killed the last one may kill this one too, and a sanitizer may not fit where ASLR has put
  // things.
  constexpr int most_tries = 20;
  for (int tries = 1;; ++tries) {
    auto started = is_sealed() ? sealed::start_copy(library_name, policy)
                               : start_helper_as<remote::helper_process>(library_name, policy, part);
    try {
      set_up(started);
      return started;
    } catch (const breach& found) {
      if (!found.is_bystander || tries == most_tries)
        refuse("{} failed as it started: {}", is_sealed() ? "its sealed copy" : "its helper", found.what);
    } catch (const unsupported& error) {
      refuse("{}", error.why);
    }
  }
}

std::size_t program::take_index() {
  if (free_indices_.empty()) return index_count_++;
  const std::size_t index = free_indices_.back();
  free_indices_.pop_back();
  return index;
}

void program::release_index(std::size_t index) {
  std::vector<std::shared_ptr<helper>> all;
  if (const std::shared_ptr<helper> running = current()) all = with_group(running);
  {
    const os::locked lock{programs_mutex};
    all.insert(all.end(), kept_.begin(), kept_.end());
  }
  for (const std::shared_ptr<helper>& each : all) each->address_of_symbol(index) = 0;
  free_indices_.push_back(index);
}

word program::resolve(loading& talk, symbol* wanted) {
  if (wanted == nullptr || wanted->image == nullptr) return 0;
  std::atomic<word>& known = talk.peer->address_of_symbol(wanted->index);
  if (known != 0) return known;
  word address = talk.find(wanted->image->in(talk).module, wanted->name);
  if (address != 0 && wanted->is_patch_entry)
    address = talk.read_word(address + offsetof(patch_link<void*>, entry));
  return known = address;
}

word program::address_of_target(const std::shared_ptr<helper>& in, void* target) {
  if ((address_of(target) & 1) != 0) {
    if (in->is_variant())
      throw unsupported{"it is a function from a struct, which each variant has elsewhere"};
    return in->library_base + offset_of_method(address_of(target));
  }
  auto* wanted = static_cast<symbol*>(target);
  if (const word known = in->address_if_at_hand(wanted->index)) return known;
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
  change_helpers(true, [&](loading& talk) { added->load(talk); });
  images_.push_back(added.get());
  return added.release();
} catch (const std::runtime_error& error) {
  problem.add("{}", error.what());
  return nullptr;
}

os::text<96> program::text_from(code_image& code, const char* function, std::size_t variant) try {
  os::text<96> text;
  auto* wanted = static_cast<symbol*>(code.function(function));
  use_helper(true, [&](loading& talk) {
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

void program::await_all_groups() {
  std::vector<std::shared_ptr<helper>> leaders;
  {
    const os::locked lock{programs_mutex};
    for (const program* each : programs()) leaders.push_back(each->current_);
  }
  std::ranges::for_each(leaders, await_group_of);
}

}  // namespace compart::detail::remote
