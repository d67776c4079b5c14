#pragma once

#include <fmt/ranges.h>

#include <compart/live/dry_run.hpp>
#include <compart/live/program_patches.hpp>
#include <compart/live/reach.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A process's repairs, by name.
class repair_set {
 public:
  // Returns what it did. One with the name of another takes that one's place, with no gap.
  std::string apply(repair_order order) {
    const section locked;
    if (!os::fence_all_threads()) refuse("repairs need the membarrier system call: {}", last_error());
    const std::optional<os::nanoseconds> deadline = order.deadline;
    const bool is_dry_run = order.is_dry_run, must_be_in_force = order.must_be_in_force;
    std::vector<repair_pointer> wanted = repairs_;
    const auto old = find(wanted, order.name);
    const bool updates = old != wanted.end();
    const bool is_known = updates && is_same(**old, order);
    const repair_pointer added = is_known ? *old : std::make_shared<repair>(std::move(order));
    if (is_dry_run && added->is == repair::kind::python && !is_known)
      return "has valid syntax. Not checked: the functions and versions that it is for, and whether it "
             "loads, since only its code can tell";
    if (updates && (*old)->owner != added->owner)
      refuse("one of that name is in force for {}. Revert it first", (*old)->library_name());
    if (updates && !added->is_build()) {
      *old = added;
    } else {
      if (updates) wanted.erase(old);
      wanted.push_back(added);
    }
    const std::string skipped = added->owner != nullptr ? why_skipped(*added, state_of(*added->owner)) : "";
    if (added->owner != nullptr) check_fit(*added, state_of(*added->owner));
    if (must_be_in_force && !skipped.empty()) refuse("it would not be in force: {}", skipped);
    if (is_dry_run && is_known && skipped.empty() && !added->is_build())
      return "would change nothing, since it is in force already";
    if (is_dry_run) return rehearse(*added, wanted, updates, skipped);
    return put_in_force(added, std::move(wanted), {updates, is_known, skipped, deadline});
  }

  repair_pointer revert(const std::string& name) {
    const section locked;
    std::vector<repair_pointer> wanted = repairs_;
    const auto old = find(wanted, name);
    if (old == wanted.end()) refuse("this process has no patch, upgrade or hardening of that name");
    repair_pointer reverted = *old;
    wanted.erase(old);
    adopt(std::move(wanted), reverted->owner);
    return reverted;
  }

  // Only to a back end that isolates, and back: a lock on SAFE has to be set up at its start.
  std::string switch_backend(const std::string& library_name, std::string_view backend_name) {
    const section locked;
    library& owner = library_named(library_name);
    if (owner.soname == nullptr) refuse("the application's own functions have no back end");
    backend_kind kind = owner.compartment.kind;
    for (const backend_kind each : {backend_kind::sealed, backend_kind::process}) {
      if (same_name(backend_name, name_of(each))) kind = each;
    }
    if (!same_name(backend_name, name_of(kind)))
      refuse("{} can move only to sealed or process, and back to {}, which it started with", owner.name,
             name_of(kind));
    if (!os::fence_all_threads()) refuse("that needs the membarrier system call: {}", last_error());
    state_of(owner).reconcile(repairs_of(repairs_, &owner), kind);
    return fmt::format("{} gives new handles to the {} back end", owner.name, name_of(kind));
  }

  // Keeps what is needed to undo all that follows. A forked child has that too, so the same number may come
  // twice.
  void begin_change(std::uint64_t number, os::nanoseconds trial = 0) {
    const section locked;
    if (pending_ && pending_->number == number) return;
    // The limit is for a worker whose parent has died meanwhile.
    if (pending_ && os::now() < pending_->end_of_trial)
      refuse("another change is on trial. Wait for that to end, or revert it");
    pending_ = {number, repairs_, {}, {}, trial != 0 ? os::now() + trial + 10 * os::second : 0};
    for (const auto& [owner, state] : libraries_) pending_->backends[owner] = state.backend_asked_for();
  }

  void end_change(std::uint64_t number, bool keep) {
    const section locked;
    if (!pending_ || pending_->number != number) return;
    const pending_change ended = std::move(*pending_);
    pending_.reset();
    if (keep) {
      for (const auto& [state, deadline] : ended.deadlines) state->set_deadline(deadline);
      return;
    }
    for (auto& [owner, state] : libraries_) {
      const backend_kind kind =
          ended.backends.contains(owner) ? ended.backends.at(owner) : owner->compartment.kind;
      if (kind != state.backend_asked_for() || repairs_of(ended.before, owner) != repairs_of(repairs_, owner))
        state.reconcile(repairs_of(ended.before, owner), kind);
    }
    adopt(ended.before, nullptr);
  }

  std::vector<repair_pointer> of_program() {
    const section locked;
    return repairs_of(repairs_, nullptr);
  }

  // Null if there is none.
  repair_pointer named(std::string_view name) {
    const section locked;
    const auto found = find(repairs_, name);
    return found != repairs_.end() ? *found : nullptr;
  }

  // Empty unless it is a patch that new handles do not get.
  static std::string why_skipped(const repair& patch, const live_library& state) {
    const build& taking = state.outermost();
    if (patch.is_build() || patch.fits(taking)) return "";
    if (patch.code != nullptr)
      return fmt::format("it is for the build {} of {}, and new handles go to another", patch.build_id,
                         patch.owner->name);
    return fmt::format("it is for {} {}, and this process has {}", patch.owner->name, patch.versions,
                       taking.version);
  }

  // With the counts of isolated copies brought here.
  template <class Visit>
  void inspect_counts(Visit visit) {
    const section locked;
    for (const auto& [owner, state] : libraries_) {
      for (const build& each : state.builds()) {
        if (each.copy->compartment.remote != nullptr) each.copy->compartment.remote->collect_call_counts();
      }
    }
    visit();
  }

  bool has(std::string_view name) { return named(name) != nullptr; }

  // What an operator should know about the reach of a repair; usually nothing.
  std::string caveat_for(std::string_view name) {
    const section locked;
    const auto found = find(repairs_, name);
    return found != repairs_.end() ? unreached(**found) : "";
  }

  // For new handles.
  bool is_in_force(std::string_view name) {
    const section locked;
    const auto found = find(repairs_, name);
    return found != repairs_.end() &&
           ((*found)->owner == nullptr || state_of(*(*found)->owner).is_in_force(**found));
  }

  // Unloads what it can. Returns whether a later try may unload more.
  bool collect() {
    const section locked;
    bool worth_retrying = program_.close_idle_sites();
    for (auto& [owner, state] : libraries_) worth_retrying |= state.collect();
    return worth_retrying;
  }

  // Calls visit(library, its state, its repairs) for each library.
  template <class Visit>
  void inspect(Visit visit) {
    const section locked;
    for (library* each : wrapped_libraries()) {
      state_of(*each).collect();
      visit(*each, std::as_const(state_of(*each)), repairs_of(repairs_, each));
    }
  }

  static repair_set& of_process() {
    bind_module();
    const key_opened open;
    const shared_scope sharing;
    library_registry& registry = *process().libraries;
    if (repair_set* known = registry.repairs) return *known;
    os::module_containing(&compart_module).pin();
    auto made = std::make_unique<repair_set>();
    repair_set* known = nullptr;
    return registry.repairs.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
  }

 private:
  // A patch's constructors allocate for the library's side.
  struct section {
    key_opened open;
    shared_scope sharing;
    os::locked<ordered_mutex> lock{mutex_of_repairs()};
  };

  static std::vector<repair_pointer>::iterator find(std::vector<repair_pointer>& repairs,
                                                    std::string_view name) {
    return std::ranges::find_if(repairs, [&](const repair_pointer& each) { return each->name == name; });
  }

  static std::vector<repair_pointer> repairs_of(std::vector<repair_pointer> repairs, const library* owner) {
    std::erase_if(repairs, [&](const repair_pointer& each) { return each->owner != owner; });
    return repairs;
  }

  static bool is_same(const repair& known, const repair_order& order) {
    using enum repair_order::file_type;
    if (known.bytes != order.bytes) return false;
    if (known.is == repair::kind::hardening) {
      return known.function_names() == order.only && known.is_selective == order.is_selective &&
             (order.library.empty() || same_name(order.library, known.owner->name));
    }
    if (known.is != repair::kind::upgrade && known.is != repair::kind::splice) return order.type != upgrade;
    const bool names_it =
        order.type == any_object || (order.type == upgrade && same_name(order.library, known.owner->name));
    return names_it && known.function_names() == order.only;
  }

  static void check_fit(const repair& added, const live_library& target) {
    const build& serving = target.serving();
    if (added.code != nullptr) {
      if (std::ranges::any_of(target.builds(), [&](const build& each) { return added.fits(each); })) return;
      refuse("it was made for the build {}, and this process's {} is {}", added.build_id, added.owner->name,
             serving.build_id.empty() ? "without a build ID" : serving.build_id);
    }
    if (added.is == repair::kind::splice && !added.fits(serving))
      refuse("single functions must come from the same version, but it is {} and this process has {}",
             added.versions, serving.version);
    const std::vector<slot> slots = slots_of(*added.owner);
    for (const repair::function& each : added.functions) {
      if (added.fits(serving) && serving.own_function(slots[each.slot_index]) == nullptr)
        refuse("it replaces {:?}, which this process's {} does not have", each.name, added.owner->name);
    }
  }

  struct circumstances {
    bool updates, is_known;
    std::string skipped;
    std::optional<os::nanoseconds> deadline;
  };

  std::string put_in_force(const repair_pointer& added, std::vector<repair_pointer> wanted,
                           const circumstances& how) {
    const char* const usual_outcome = how.updates ? "updated" : "applied";
    if (added->owner == nullptr) {
      adopt(std::move(wanted), nullptr);
      if (how.is_known) return "was in force already";
      return added->code != nullptr ? usual_outcome + added->remarks + ungated_.settle(*added)
                                    : usual_outcome;
    }

    live_library& target = state_of(*added->owner);
    const std::string version_before = target.serving().version;
    const bool was_in_force = how.is_known && target.is_in_force(*added);
    adopt(std::move(wanted), added->owner);
    if (how.deadline && pending_) {
      pending_->deadlines[&target] = *how.deadline;
    } else if (how.deadline) {
      target.set_deadline(*how.deadline);
    }

    if (was_in_force) return "was in force already";
    if (added->is == repair::kind::hardening) return describe_hardening(*target.hardened());
    if (added->is == repair::kind::upgrade) return describe_upgrade(*added->owner, version_before);
    if (added->code != nullptr) {
      return usual_outcome + added->remarks + target.settle(*added) +
             (target.is_in_force(*added) ? "" : "; new handles go to another build, which it is not for");
    }
    return how.skipped.empty() ? usual_outcome
                               : fmt::format("skipped: {}. It is kept, but is not in force", how.skipped);
  }

  std::string rehearse(const repair& added, const std::vector<repair_pointer>& wanted, bool updates,
                       const std::string& skipped) {
    if (!skipped.empty() && added.code == nullptr)
      return fmt::format("would be skipped: {}. It would be kept, but not be in force", skipped);
    if (added.owner != nullptr) {
      check_loading(added, &state_of(*added.owner).serving());
      state_of(*added.owner).check_code_patches(repairs_of(wanted, added.owner));
    } else {
      check_loading(added, nullptr);
      code_change change{true};
      ungated_.reconcile(repairs_of(repairs_, nullptr), repairs_of(wanted, nullptr), change);
    }
    return what_would_change(added, updates) + (skipped.empty() ? "" : "; but " + skipped);
  }

  live_library& state_of(library& owner) { return libraries_.try_emplace(&owner, owner).first->second; }

  void adopt(std::vector<repair_pointer> wanted, library* changed) {
    if (changed != nullptr) {
      state_of(*changed).reconcile(repairs_of(wanted, changed), state_of(*changed).backend_asked_for());
    } else {
      std::vector<repair_pointer> redirects = repairs_of(wanted, nullptr);
      code_change change;
      ungated_.reconcile(repairs_of(repairs_, nullptr), redirects, change);
      std::erase_if(redirects, [](const repair_pointer& each) { return each->code != nullptr; });
      program_.reconcile(redirects);
      change.keep();
    }
    repairs_ = std::move(wanted);
  }

  std::string describe_upgrade(library& owner, const std::string& version_before) {
    const live_library& state = state_of(owner);
    std::string text =
        fmt::format("moved {} from version {} to {}", owner.name, version_before, state.serving().version);
    for (const repair_pointer& each : repairs_of(repairs_, &owner)) {
      if (!each->is_build() && !each->fits(state.serving()))
        text +=
            fmt::format("; {:?} is not for that {}", each->name, each->code != nullptr ? "build" : "version");
    }
    if (state.hardened() != nullptr)
      text += fmt::format("; {:?} keeps its calls until it is reverted", state.hardened()->source->name);
    return text;
  }

  std::string describe_hardening(const build& hardened) {
    const repair& source = *hardened.source;
    std::string text = fmt::format("hardened {} with {} variant{} in {} lockstep", source.owner->name,
                                   source.variants.size(), source.variants.size() == 1 ? "" : "s",
                                   source.is_selective ? "selective" : "strict");
    if (!hardened.left_out.empty())
      text += fmt::format("; an older variant lacks {}, so those are not hardened",
                          fmt::join(hardened.left_out, ", "));
    for (const repair_pointer& each : repairs_of(repairs_, source.owner)) {
      if (!each->fits(hardened))
        text += fmt::format("; {:?} is not for their {}", each->name,
                            each->code != nullptr ? "builds" : "version");
    }
    return text;
  }

  std::string unreached(const repair& change) {
    std::vector<std::string_view> names;
    for (library* each : wrapped_libraries()) {
      if (each != change.owner && state_of(*each).outermost().copy->compartment.remote != nullptr &&
          uses_what_changes(os::module_containing(each->compartment.code.data()), change))
        names.emplace_back(each->name);
    }
    return names.empty() ? ""
                         : fmt::format("; it does not reach the calls inside the isolated copy of {}",
                                       fmt::join(names, ", "));
  }

  struct pending_change {
    std::uint64_t number;
    std::vector<repair_pointer> before;
    std::map<const library*, backend_kind> backends;
    std::map<live_library*, os::nanoseconds> deadlines;  // poison cannot be undone, so they wait
    os::nanoseconds end_of_trial;
  };

  std::optional<pending_change> pending_;
  program_patches program_;
  ungated_code ungated_;
  std::vector<repair_pointer> repairs_;  // innermost first
  std::map<const library*, live_library> libraries_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
