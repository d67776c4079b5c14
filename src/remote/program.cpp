#include "program.hpp"

#include <compart/args/patch_format.hpp>
#include <compart/os/dynamic_symbols.hpp>
#include <filesystem>
#include <set>

#include "outcome.hpp"

namespace compart::detail::remote {
namespace {

// For the set, and for each one's pointer to its helper.
std::mutex programs_mutex;

std::set<program*>& programs() {
  static auto& all = *new std::set<program*>;
  return all;
}

}  // namespace

template <class Work>
void program::change_helper(bool must_run, Work work) {
  const std::lock_guard lock{mutex_};
  const os::errno_keeper keeper;
  // A helper that has died idle is not the change's fault.
  for (int tries = must_run ? 3 : 1; tries-- != 0;) {
    const std::shared_ptr<helper> running = must_run ? running_helper() : current();
    if (running == nullptr || running->is_over()) return;
    try {
      loading talk{running};
      return work(talk);
    } catch (const breach& found) {
      if (running->end()) report_outside_call(library_name, found);
      forget(*running);
      if (must_run && (!found.is_bystander || tries == 0)) refuse("the helper failed: {}", found.what);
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
      runs_own_file{order.size == 0},
      policy_{policy_with(order.system_calls)} {
  library_ = runs_own_file
                 ? std::make_unique<helper_image>(
                       *this, std::filesystem::absolute(os::module_containing(own_code.data()).path()), "")
                 : std::make_unique<helper_image>(*this, order.name, std::string{order.bytes, order.size});
  images_.push_back(library_.get());
  // So that a bad file is refused now. The application's own is known to load.
  if (!runs_own_file) running_helper();
  const std::lock_guard lock{programs_mutex};
  programs().insert(this);
}

program::~program() {
  const std::shared_ptr<helper> last = current();
  if (last != nullptr) last->end();
  library_.reset();
  const std::lock_guard lock{programs_mutex};
  programs().erase(this);
}

std::shared_ptr<helper> program::current() const {
  const std::lock_guard lock{programs_mutex};
  return current_;
}

int program::helper_process() const {
  const std::shared_ptr<helper> running = current();
  return running != nullptr && !running->is_over() ? running->process_id : 0;
}

void program::forget(const helper& ended) {
  std::shared_ptr<helper> dropped;
  const std::lock_guard lock{programs_mutex};
  if (current_.get() == &ended) dropped.swap(current_);
}

std::shared_ptr<helper> program::running_helper() {
  std::shared_ptr<helper> running = current();
  if (running != nullptr && !running->is_over()) return running;
  const std::lock_guard lock{mutex_};
  running = current();
  if (running != nullptr && !running->is_over()) return running;
  std::shared_ptr<helper> started = start_helper();
  const std::lock_guard publishing{programs_mutex};
  return current_ = started;
}

std::shared_ptr<helper> program::start_helper() {
  // Whatever killed the last one may kill this one too.
  constexpr int most_tries = 20;
  for (int tries = 1;; ++tries) {
    auto started = std::make_shared<helper>(library_name, policy_);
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
  if (wanted->helper_number == talk.peer->number) return wanted->address;
  word address = talk.find(wanted->image->module_, wanted->name);
  if (address != 0 && wanted->is_patch_entry)
    address = talk.read_word(address + offsetof(patch_link<void*>, entry));
  wanted->address = address;
  wanted->helper_number = talk.peer->number;
  return address;
}

// A caller that reads a newer helper's address has a helper that has ended, and that runs nothing.
word program::address_of_target(const std::shared_ptr<helper>& in, void* target) {
  auto* wanted = static_cast<symbol*>(target);
  if (wanted->helper_number == in->number) return wanted->address;
  const std::lock_guard lock{mutex_};
  if (in->is_over()) throw in->cause_of_death(false);
  loading talk{in};
  return resolve(talk, wanted);
}

std::shared_ptr<symbol> program::shared_symbol(void* target) const {
  const auto* wanted = static_cast<symbol*>(target);
  return wanted != nullptr ? wanted->image->symbols_.at(wanted->name) : nullptr;
}

code_image* program::add_image(const char* name, const char* bytes, std::size_t size, os::line& problem) try {
  auto added = std::make_unique<helper_image>(*this, name, std::string{bytes, size});
  change_helper(true, [&](loading& talk) {
    added->load(talk);
    images_.push_back(added.get());
  });
  return added.release();
} catch (const std::runtime_error& error) {
  problem.add("{}", error.what());
  return nullptr;
}

os::text<96> program::text_from(code_image& code, const char* function) try {
  os::text<96> text;
  auto* wanted = static_cast<symbol*>(code.function(function));
  change_helper(true, [&](loading& talk) {
    wire::message request{wire::verb::call, 1, 0, resolve(talk, wanted), 0, {}};
    if (request.subject == 0) return;
    talk.exchange(request);
    text.add("{}", printable(talk.read_text(request.values[0], 4'096)));
  });
  return text;
} catch (const std::runtime_error&) {
  return {};
}

// Changes are made under the mutex of the repairs, which a fork waits for. So what this one guards is whole.
void program::prepare_for_forks() {
  pthread_atfork([] { programs_mutex.lock(); }, [] { programs_mutex.unlock(); },
                 [] {
                   for (program* each : programs()) new (&each->mutex_) std::recursive_mutex;
                   programs_mutex.unlock();
                 });
}

// The library may point to a patch from any handle, and that cannot be seen from here. It then stays in
// this helper, and is left out of the next.
helper_image::~helper_image() {
  const std::lock_guard lock{owner_.mutex_};
  for (const auto& [name, each] : symbols_) {
    if (each != nullptr) each->image = nullptr;
  }
  if (owner_.images_.remove(this) == 0 || links_.empty()) return;
  owner_.change_helper(false, [&](loading& talk) {
    if (talk.peer->lifetime->handles == 0) talk.ask_for(wire::service::unload, module_);
  });
}

void helper_image::load(loading& talk) {
  module_ = bytes_.empty() ? talk.load_file(name_) : talk.load_bytes(name_, bytes_);
  if (this == owner_.library_.get()) {
    talk.peer->library_base = talk.ask_for(wire::service::base_of, module_);
  } else {
    retired_flag_ = talk.ask_for(wire::service::connect_patch, module_, owner_.library_->module_);
  }
  if (is_retired_) talk.ask_for(wire::service::store, retired_flag_, 1);
}

void* helper_image::find(const std::string& name, bool is_patch_entry) {
  const std::lock_guard lock{owner_.mutex_};
  if (const auto known = symbols_.find(name); known != symbols_.end()) return known->second.get();
  std::shared_ptr<symbol> added{new symbol{this, name, is_patch_entry}};
  bool exists = false;
  try {
    if (bytes_.empty()) {
      exists = os::dynamic_symbols{os::module_containing(owner_.own_code.data())}.exported_function(
                   name.c_str()) != nullptr;
    } else {
      owner_.change_helper(true, [&](loading& talk) { exists = owner_.resolve(talk, added.get()) != 0; });
    }
  } catch (const std::runtime_error&) {
    return nullptr;
  }
  return (symbols_[name] = exists ? added : nullptr).get();
}

void* helper_image::function(const char* name) { return find(name, false); }
void* helper_image::patch_entry(const char* function) {
  return find(std::string{"compart_patch_"} + function, true);
}

void helper_image::send_link(loading& talk, const std::string& function) const {
  const word place = talk.find(module_, "compart_patch_" + function);
  const link_state& state = links_.at(function);
  talk.ask_for(wire::service::store, place + offsetof(patch_link<void*>, next),
               owner_.resolve(talk, state.next.get()));
  talk.ask_for(wire::service::store, place + offsetof(patch_link<void*>, instead),
               owner_.resolve(talk, state.instead.get()));
}

void helper_image::link(const char* function, void* next, void* instead) {
  const std::lock_guard lock{owner_.mutex_};
  links_[function] = {owner_.shared_symbol(next), owner_.shared_symbol(instead)};
  owner_.change_helper(false, [&](loading& talk) { send_link(talk, function); });
}

void helper_image::retire() {
  const std::lock_guard lock{owner_.mutex_};
  is_retired_ = true;
  owner_.change_helper(false, [&](loading& talk) { talk.ask_for(wire::service::store, retired_flag_, 1); });
}

}  // namespace compart::detail::remote
