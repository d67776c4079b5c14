#pragma once

#include <compart/gate/call.hpp>
#include <compart/gate/recipe.hpp>

// Sends a call to the copy of the library that owns its handle, and new handles to the newest.

#pragma GCC visibility push(hidden)
namespace compart::detail {

class routed_call final : handle_listener {
 public:
  routed_call(level& frame, const continuation& call, const word* arguments)
      : frame_{frame}, call_{call}, type_{call.function.type}, owner_{*call.function.bound->owner} {
    std::copy_n(arguments, type_.parameters.count, values_);
  }

  result_words run() {
    if (const char* obstacle = choose_copy()) return fail(obstacle);
    frame_.router = this;
    const result_words result = reach_library(frame_,
                                              {call_.function, copy_->compartment, call_.route,
                                               call_.position, call_.made_by, call_.route.target_in(*copy_)},
                                              values_);
    frame_.router = nullptr;
    const os::errno_keeper keeper;
    end_handles(result.first);
    note_new_handle(result.first);
    note_borrowed_handle(result.first);
    return result;
  }

 private:
  struct handle {
    const field* what;
    word address;
    route* known;
  };

  [[nodiscard]] std::span<handle> handles() { return {handles_, handle_count_}; }
  [[nodiscard]] library_copy* copy_of(const handle& used) const {
    return used.known != nullptr ? used.known->copy : owner_.first_copy;
  }
  static bool can_move(const handle& used) {
    return used.known != nullptr && used.known->made_from != nullptr && used.what->means.part == role::uses &&
           used.what->means.behind == indirection::none;
  }

  // Returns why the call cannot be made, or null.
  const char* choose_copy() {
    const os::errno_keeper keeper;
    copy_ = call_.route.destinations.front().copy;
    {
      const suspecting calling_library{frame_, call_.made_by == caller::library ? frame_.outer : nullptr};
      for_each_handle(type_, values_, call_.made_by, [&](const field& item, word address) {
        if (is_created(item, address)) return clear_default_hooks(item, address, nullptr);
        handles_[handle_count_++] = {&item, address, find_route(owner_, address)};
      });
    }
    for (const handle& each : handles()) {
      if (subject_ == nullptr && !can_move(each)) subject_ = &each;
    }
    if (subject_ != nullptr) copy_ = copy_of(*subject_);
    if (subject_ != nullptr && copy_->has_expired() && must_fail())
      return "the deadline of an upgrade has passed for this handle";
    for (const handle& each : handles()) {
      if (copy_of(each) != copy_ && !(can_move(each) && move(each)))
        return "its handles belong to different copies of the library";
    }
    for (const handle& each : handles()) {
      if (each.what->means.part != role::destroys || each.known == nullptr) continue;
      process().routes->remove(*each.known);
      if (&each == subject_) frame_.ending = each.known;
    }
    return nullptr;
  }

  // The copy is healthy, so it is still the one to free the handle, and to answer where no failure can be
  // told.
  bool must_fail() {
    return subject_->what->means.part != role::destroys && !type_.ignores_poison &&
           can_tell_failure(type_, find_handle(subject_->address));
  }

  result_words fail(const char* obstacle) {
    if (!can_tell_failure(type_, find_handle(subject_ != nullptr ? subject_->address : 0)))
      os::die("{} cannot be called, and has no way to say so: {}.", type_.name, obstacle);
    // So that is_poisoned knows of it.
    if (subject_ != nullptr && subject_->known == nullptr && copy_->has_expired())
      process().routes->insert(make_route(owner_, subject_->address, *copy_));
    if (process().violations->limiter.admits())
      os::say("{}:{} fails: {}.", owner_.name, type_.name, obstacle);
    return {failure_of(type_, values_, subject_ != nullptr ? subject_->address : 0, call_.made_by, obstacle),
            0};
  }

  // Puts its twin in the chosen copy in a handle's place.
  bool move(const handle& used) {
    route* twin = used.known->next_twin;
    while (twin != nullptr && twin->copy != copy_) twin = twin->next_twin;
    if (twin == nullptr) {
      const recipe& made_from = *used.known->made_from;
      const word made = call_copy(*made_from.function, *copy_, made_from.values);
      if (made == 0) return false;
      twin = &make_route(owner_, made, *copy_);
      route* first = used.known->next_twin;
      do twin->next_twin = first;
      while (!used.known->next_twin.compare_exchange_weak(first, twin));
    }
    values_[used.what->index] = twin->address;
    return true;
  }

  // A library fills in the hooks that were left null, and a program may use the struct again as it is. Left
  // there, one copy's hooks would be called by the next.
  void clear_default_hooks(const field& what, word address, const library_copy* only) const {
    const record& layout = *what.means.layout;
    if (layout.library_owned || (call_.made_by == caller::library && in_safe(address))) return;
    layout.fields.for_each_pointer([&](const field& item) {
      std::byte* place = bytes_at(address + item.offset);
      for (const destination& each : call_.route.destinations) {
        if (item.means.is == kind::callback && (only == nullptr || only == each.copy) &&
            each.copy->compartment.code.contains(load_word(place)))
          store_word(place, 0);
      }
    });
  }

  void end_handles(word result) {
    frame_.ending = nullptr;
    for (const handle& each : handles()) {
      const shape& means = each.what->means;
      if (means.part != role::destroys || each.known == nullptr) continue;
      if (means.survives(result) || (means.is_merged && type_.failed(result))) {
        process().routes->insert(*each.known);
        continue;
      }
      clear_default_hooks(*each.what, each.address, copy_);
      for (const route* twin = each.known->next_twin; twin != nullptr; twin = twin->next_twin) {
        values_[each.what->index] = twin->address;
        call_copy(call_.function, *twin->copy, values_);
      }
      destroy_route(each.known);
    }
  }

  void note_new_handle(word result) {
    const field* what = created_handle(type_);
    if (what == nullptr) return;
    const bool is_result = what == &type_.result, is_yielded = what->means.behind != indirection::none;
    word address = is_result ? result : values_[what->index];
    if (address != 0 && type_.failed(result) && !is_result && !is_yielded)
      clear_default_hooks(*what, address, copy_);
    const auto is_it = [&](const handle& each) { return each.address == address; };
    if (address == 0 || (type_.failed(result) && !what->means.outlives_failure) ||
        (what->means.may_exist && std::ranges::any_of(handles(), is_it)))
      return;
    if (is_yielded) address = load_word(bytes_at(address));
    if (address == 0) return;

    // Of a handle that its owner dropped.
    route* stale = listed_route(owner_, address);
    if (stale != nullptr) process().routes->remove(*stale);
    destroy_route(stale);
    const bool can_be_remade = is_result && what->means.layout->remade_by != nullptr;
    if (copy_ == owner_.first_copy && !can_be_remade) return;
    route& made = make_route(owner_, address, *copy_);
    if (can_be_remade) made.made_from = make_recipe(call_.function, values_);
    process().routes->insert(made);
  }

  void note_borrowed_handle(word result) {
    const field* what = type_.find_handle([](const shape& means) { return means.is_borrowed_handle(); });
    if (what == nullptr || type_.failed(result)) return;
    const bool is_result = what == &type_.result;
    if (!is_result && what->means.behind == indirection::none) return;
    if (is_result) return note_late_handle(result);
    if (values_[what->index] != 0) note_late_handle(load_word(bytes_at(values_[what->index])));
  }

  void note_late_handle(word address) override {
    route* known = listed_route(owner_, address);
    if (address == 0 || (known != nullptr ? known->copy : owner_.first_copy) == copy_) return;
    if (known != nullptr) process().routes->remove(*known);
    destroy_route(known);
    process().routes->insert(make_route(owner_, address, *copy_));
  }

  level& frame_;
  const continuation& call_;
  const signature& type_;
  const library& owner_;
  word values_[most_parameters] = {};
  handle handles_[most_parameters];
  std::size_t handle_count_ = 0;
  const handle* subject_ = nullptr;  // the one that decides the copy
  library_copy* copy_ = nullptr;
};

[[gnu::noinline]] inline result_words call_routed(level& frame, const continuation& call,
                                                  const word* arguments) {
  return routed_call{frame, call, arguments}.run();
}

}  // namespace compart::detail
#pragma GCC visibility pop

namespace compart::words {

/// For COMPART_HANDLE: it never changes, and the call that made it took only numbers, strings and inputs.
inline constexpr detail::router remade_from_arguments = detail::call_routed;

}  // namespace compart::words
