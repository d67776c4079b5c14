// A library or a patch, as it is loaded in each helper of a program.

#include <compart/describe/patch_format.hpp>
#include <compart/os/dynamic_symbols.hpp>

#include "lockstep/lockstep.hpp"
#include "program.hpp"

namespace compart::detail::remote {

// The library may point to a patch from any handle, and that cannot be seen from here. It then stays in
// this helper, and is left out of the next.
helper_image::~helper_image() {
  const os::locked lock{owner_.mutex_};
  for (const auto& [name, each] : symbols_) {
    if (each == nullptr) continue;
    each->image = nullptr;
    owner_.release_index(each->index);
  }
  if (owner_.images_.remove(this) == 0 || links_.empty()) return;
  bool is_unused = false;
  owner_.change_helpers(false, [&](loading& talk) {
    if (talk.peer->rank == 0) is_unused = talk.peer->lifetime->handles == 0;
    if (is_unused) talk.ask_for(wire::service::unload, in(talk).module);
    talk.peer->images.erase(number_);
  });
}

void helper_image::load(loading& talk) {
  loaded_image& loaded = in(talk);
  const bool is_library = this == owner_.library_.get();
  if (is_library && talk.peer->is_variant()) {
    const variant_order& own = *talk.peer->variant;
    loaded.module = talk.load_bytes(own.name, bytes_in(own.code.data(), own.code.size));
  } else {
    loaded.module = bytes_.empty() ? talk.load_file(name_) : talk.load_bytes(name_, bytes_);
  }
  if (is_library) {
    talk.peer->library_base = talk.ask_for(wire::service::base_of, loaded.module);
  } else {
    loaded.retired_flag =
        talk.ask_for(wire::service::connect_patch, loaded.module, owner_.library_->in(talk).module);
  }
  if (counts_ != nullptr) talk.count_calls(loaded.module, *counts_);
  if (is_retired_) talk.ask_for(wire::service::store, loaded.retired_flag, 1);
}

void* helper_image::find(const std::string& name, bool is_patch_entry) {
  const os::locked lock{owner_.mutex_};
  if (const auto known = symbols_.find(name); known != symbols_.end()) return known->second.get();
  std::shared_ptr<symbol> added{new symbol{this, name, is_patch_entry, owner_.take_index()}};
  bool exists = true;
  try {
    if (bytes_.empty() && owner_.runs_own_file) {
      exists = os::dynamic_symbols{os::module_containing(owner_.own_code.data())}.exported_function(
                   name.c_str()) != nullptr;
    } else {
      owner_.use_helper(true, [&](loading& talk) { exists &= program::resolve(talk, added.get()) != 0; });
    }
  } catch (const std::runtime_error&) {
    return owner_.release_index(added->index), nullptr;
  }
  if (!exists) owner_.release_index(added->index);
  return (symbols_[name] = exists ? added : nullptr).get();
}

void* helper_image::function(const char* name) { return find(name, false); }
void* helper_image::patch_entry(const char* function) {
  return find(std::string{"compart_patch_"} + function, true);
}

void helper_image::send_link(loading& talk, const std::string& function) const {
  const word place = talk.find(in(talk).module, "compart_patch_" + function);
  const link_state& state = links_.at(function);
  talk.ask_for(wire::service::store, place + offsetof(patch_link<void*>, next),
               program::resolve(talk, state.next.get()));
  talk.ask_for(wire::service::store, place + offsetof(patch_link<void*>, instead),
               program::resolve(talk, state.instead.get()));
}

void helper_image::link(const char* function, void* next, void* instead) {
  const os::locked lock{owner_.mutex_};
  links_[function] = {program::shared_symbol(next), program::shared_symbol(instead)};
  owner_.change_helpers(false, [&](loading& talk) { send_link(talk, function); });
}

void helper_image::count_calls_in(call_counts& counts) {
  const os::locked lock{owner_.mutex_};
  counts_ = &counts;
  owner_.change_helpers(false, [&](loading& talk) { talk.count_calls(in(talk).module, counts); });
}

void helper_image::retire() {
  const os::locked lock{owner_.mutex_};
  is_retired_ = true;
  owner_.change_helpers(false,
                        [&](loading& talk) { talk.ask_for(wire::service::store, in(talk).retired_flag, 1); });
}

}  // namespace compart::detail::remote
