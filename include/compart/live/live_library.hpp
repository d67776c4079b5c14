#pragma once

#include <list>
#include <map>

#include <compart/gate/route.hpp>
#include <compart/live/code_patches.hpp>
#include <compart/live/unloading.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Keeps one library's table in line with a list of repairs. The last upgrade takes new handles, except
// where the last hardening does, and each patch is on every copy that it fits, so the order in which they
// came does not matter.
class live_library {
 public:
  struct leftover {
    repair_pointer source;
    std::string waiting_for;
  };

  explicit live_library(library& owner) : owner_{owner}, backend_{owner.compartment.kind} {
    serving_ = &builds_.emplace_back(owner);
  }

  // Innermost first. If it throws, nothing has changed.
  void reconcile(const std::vector<repair_pointer>& wanted, backend_kind kind) {
    std::list<build> fresh;
    build& serving = build_for(last_of(wanted, repair::kind::upgrade), kind, fresh);
    const repair_pointer hardening = last_of(wanted, repair::kind::hardening);
    build* hardened = hardening != nullptr ? &build_for(hardening, backend_kind::process, fresh) : nullptr;
    std::list<layer> added;
    for (const repair_pointer& each : wanted) load_layers(each, fresh, added);
    if (!fresh.empty()) prepare_for_copies();
    change_code(wanted, fresh, false);

    for (build& each : fresh) each.tables.first = next_generation();
    builds_.splice(builds_.end(), fresh);
    if (&serving != serving_) serving_->served_until = next_generation();
    serving_ = &serving;
    if (hardened_ != nullptr && hardened != hardened_) hardened_->served_until = next_generation();
    hardened_ = hardened;
    serving.copy->deadline = 0;
    wanted_ = wanted;
    backend_ = kind;
    publish(added);
    collect();
  }

  void set_deadline(os::nanoseconds from_now) {
    for (const build& each : builds_) {
      if (!is_in_service(each) && !each.copy->has_expired()) each.copy->deadline = os::now() + from_now;
    }
  }

  void check_code_patches(const std::vector<repair_pointer>& wanted) {
    std::list<build> none;
    change_code(wanted, none, true);
  }

  std::string settle(const repair& applied) {
    std::string remarks;
    for (build& each : builds_) {
      if (applied.fits(each)) remarks += detail::settle(each.editor(), applied);
    }
    return remarks;
  }

  // Unloads what it can. Returns whether a later try may unload more.
  bool collect() {
    drop_drained_builds();
    bool worth_retrying = std::ranges::any_of(builds_, [&](const build& each) { return is_draining(each); });
    const auto unloads = [&](auto& each) {
      obstacle& found = obstacles_[&each];
      if (!found.is_for_good) found = try_to_unload(each);
      worth_retrying |= !found.what.empty() && !found.is_for_good;
      return found.what.empty() && obstacles_.erase(&each) != 0;
    };
    old_layers_.remove_if(unloads);
    old_builds_.remove_if([&](build& each) {
      return std::ranges::find(old_layers_, &each, &layer::on) == old_layers_.end() && unloads(each);
    });
    return worth_retrying;
  }

  [[nodiscard]] backend_kind backend_asked_for() const { return backend_; }
  [[nodiscard]] const build& serving() const { return *serving_; }
  [[nodiscard]] const build* hardened() const { return hardened_; }
  // The one that takes most new handles.
  [[nodiscard]] const build& outermost() const {
    return hardened_ != nullptr && hardened_->source->functions.empty() ? *hardened_ : *serving_;
  }
  [[nodiscard]] bool takes_new_handles(const build& each) const {
    return &each == &outermost() || &each == hardened_;
  }
  [[nodiscard]] const std::list<build>& builds() const { return builds_; }

  [[nodiscard]] bool is_in_force(const repair& asked) const {
    if (asked.is == repair::kind::hardening) return hardened_ != nullptr && hardened_->source.get() == &asked;
    if (asked.is == repair::kind::upgrade)
      return serving_->source.get() == &asked && &outermost() == serving_;
    return asked.fits(outermost());
  }

  [[nodiscard]] std::vector<leftover> leftovers() const {
    std::vector<leftover> all;
    const auto waiting_for = [&](const void* each) {
      return obstacles_.contains(each) ? obstacles_.at(each).what : "its patches";
    };
    for (const build& each : builds_) {
      if (!is_draining(each) || each.source == nullptr) continue;
      const std::size_t count = each.copy->handles;
      all.push_back({each.source, count == 0 ? call_in_progress
                                             : fmt::format("{} {} handle{} to be closed", count,
                                                           each.copy->has_expired() ? "poisoned" : "open",
                                                           count == 1 ? "" : "s")});
    }
    for (const layer& each : old_layers_) all.push_back({each.source, waiting_for(&each)});
    for (const build& each : old_builds_) {
      if (each.source != nullptr) all.push_back({each.source, waiting_for(&each)});
    }
    return all;
  }

 private:
  // The copy under a full hardening stays loaded, to take over when that is reverted.
  [[nodiscard]] bool is_in_service(const build& each) const {
    return &each == serving_ || &each == hardened_;
  }

  [[nodiscard]] bool is_draining(const build& each) const {
    return !is_in_service(each) && each.copy != owner_.first_copy;
  }

  [[nodiscard]] std::uint64_t next_generation() const {
    const os::locked lock{process().libraries->mutex};
    return owner_.current.load()->generation + 1;
  }

  static repair_pointer last_of(const std::vector<repair_pointer>& repairs, repair::kind kind) {
    repair_pointer last;
    for (const repair_pointer& each : repairs) last = each->is == kind ? each : last;
    return last;
  }

  build& build_for(const repair_pointer& source, backend_kind kind, std::list<build>& fresh) {
    const auto found = std::ranges::find_if(builds_, [&](const build& each) {
      return each.source == source && each.copy->compartment.kind == kind && !each.copy->has_expired();
    });
    return found != builds_.end() ? *found : fresh.emplace_back(owner_, source, kind);
  }

  // The first copy's functions may be handed to a later one, and must not be taken for the application's.
  void prepare_for_copies() const {
    if (process().loaded_code->containing(owner_.compartment.code.begin) == nullptr) {
      loaded_code_registry::entry* first = process().loaded_code->add(owner_.compartment.code);
      if (first == nullptr) refuse("too many patches are loaded");
      first->handed_out = true;
    }
    const os::locked lock{process().libraries->mutex};
    process().libraries->routes_calls = call_routed;
  }

  static layer* find_layer(std::list<layer>& layers, const repair_pointer& source, const build* on) {
    const auto found = std::ranges::find_if(
        layers, [&](const layer& each) { return each.source == source && each.on == on; });
    return found != layers.end() ? &*found : nullptr;
  }

  void load_layers(const repair_pointer& source, const std::list<build>& fresh, std::list<layer>& added) {
    for (const std::list<build>* builds : {&std::as_const(builds_), &fresh}) {
      for (const build& each : *builds) {
        const build* on = source->is == repair::kind::python ? nullptr : &each;
        if (!source->is_build() && source->code == nullptr && source->fits(each) &&
            find_layer(layers_, source, on) == nullptr && find_layer(added, source, on) == nullptr)
          added.emplace_back(source, on);
      }
    }
  }

  void change_code(const std::vector<repair_pointer>& wanted, std::list<build>& fresh, bool is_dry_run) {
    code_change change{is_dry_run};
    for (std::list<build>* builds : {&builds_, &fresh}) {
      for (build& each : *builds) {
        const auto had =
            builds == &fresh ? std::vector<code_patch*>{} : code_change::patches_for(each.build_id, wanted_);
        if (const auto gets = code_change::patches_for(each.build_id, wanted); gets != had)
          change.add(each.editor(), had, gets);
      }
    }
    change.keep();
  }

  // A call that began while the build took new handles may still be making one.
  void drop_drained_builds() {
    const auto is_drained = [&](const build& each) {
      return is_draining(each) && !is_reachable(owner_, {0, each.served_until}) && each.copy->handles == 0;
    };
    for (auto found = builds_.end(); (found = std::ranges::find_if(builds_, is_drained)) != builds_.end();) {
      old_builds_.splice(old_builds_.end(), builds_, found);
      std::list<layer> none;
      publish(none);
      found->tables.end = next_generation() - 1;
    }
  }

  std::list<layer> take_leaving_layers() {
    std::list<layer> leaving;
    for (auto next = layers_.begin(); next != layers_.end();) {
      const auto each = next++;
      const bool has_build = each->on == nullptr ||
                             std::ranges::any_of(builds_, [&](const build& on) { return &on == each->on; });
      if (!has_build || std::ranges::find(wanted_, each->source) == wanted_.end())
        leaving.splice(leaving.end(), layers_, each);
    }
    return leaving;
  }

  // Works out each hook's `next`, and returns the outermost entries.
  std::vector<void*> stack_layers(const build& base, std::span<const slot> slots) {
    std::vector<void*> targets;
    for (const slot& each : slots) targets.push_back(base.own_function(each));
    for (const repair::kind kind : {repair::kind::splice, repair::kind::patch}) {
      for (const repair_pointer& source : wanted_) {
        layer* found = source->is == kind ? find_layer(layers_, source, &base) : nullptr;
        for (layer::hook& each : found != nullptr ? std::span{found->hooks} : std::span<layer::hook>{}) {
          void*& target = targets[each.function->slot_index];
          each.next = target;
          if (target != nullptr) target = each.entry;
        }
      }
    }
    return targets;
  }

  void publish(std::list<layer>& added) {
    std::list<layer> leaving = take_leaving_layers();
    std::vector<layer*> arriving;
    for (layer& each : added) arriving.push_back(&each);
    layers_.splice(layers_.end(), added);
    std::vector<const build*> order{&outermost()};
    std::vector<library_copy*> copies{outermost().copy};
    for (const build& each : builds_) {
      if (&each != order.front()) copies.push_back(order.emplace_back(&each)->copy);
    }
    // A helper is asked for its functions the first time, and not under the mutex.
    if (hardened_ != nullptr) stack_layers(*hardened_, slots_of(owner_));

    const os::locked lock{process().libraries->mutex};
    const std::uint64_t generation = owner_.current.load()->generation + 1;
    table_draft draft{owner_, 0, copies};
    for (std::size_t index = 0; index < order.size(); ++index) {
      const std::vector<void*> targets = stack_layers(*order[index], draft.slots());
      for (std::size_t position = 0; position < targets.size(); ++position)
        draft.slots()[position].destinations[index] = {copies[index], targets[position]};
    }
    for (slot& each : draft.slots()) {
      const build& first = hardened_ != nullptr && hardened_->takes(each) ? *hardened_ : *serving_;
      std::swap(each.destinations.front(),
                *std::ranges::find(each.destinations, first.copy, &destination::copy));
      each.chooses_copy = router_of(each);
    }

    std::vector<replacement*> adding, removing;
    for (layer* each : arriving) {
      each->connect();
      each->tables.first = generation;
      adding.insert(adding.end(), each->replacements.begin(), each->replacements.end());
    }
    for (layer& each : leaving) {
      const auto successor = std::ranges::find_if(arriving, [&](const layer* other) {
        return other->on == each.on && other->source->name == each.source->name;
      });
      if (successor != arriving.end()) (*successor)->tables.first = each.tables.first;
      if (each.is_patch() &&
          std::ranges::any_of(layers_, [&](const layer& outer) { return outer.covers(each); }))
        each.retire(successor != arriving.end() ? *successor : nullptr);
      each.tables.end = generation;
      removing.insert(removing.end(), each.replacements.begin(), each.replacements.end());
    }
    for (layer& each : layers_) each.connect();
    draft.publish(adding, removing);
    reclaim_tables();
    old_layers_.splice(old_layers_.end(), leaving);
  }

  library& owner_;
  backend_kind backend_;
  std::vector<repair_pointer> wanted_;
  std::list<build> builds_, old_builds_;
  std::list<layer> layers_, old_layers_;
  build* serving_;
  build* hardened_ = nullptr;
  std::map<const void*, obstacle> obstacles_;  // of the old ones
};

}  // namespace compart::detail
#pragma GCC visibility pop
