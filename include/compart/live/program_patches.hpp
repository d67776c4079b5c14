#pragma once

#include <list>

#include <compart/live/repair.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Keeps the patches of functions that have no wrapper in line with a list. Nothing says when a call has left
// such a patch, so none is ever unloaded.
class program_patches {
 public:
  // Innermost first. If it throws, nothing has changed.
  void reconcile(const std::vector<repair_pointer>& wanted) {
    std::list<loaded> arriving;
    for (const repair_pointer& each : wanted) {
      if (std::ranges::find(in_force_, each, &loaded::source) == in_force_.end())
        arriving.emplace_back(each, code_for(*each));
    }
    open_sites(arriving);

    // One store starts or ends all of a file's functions. A file that takes another's place changes them one
    // by one instead, so that there is no gap.
    for (const loaded& each : in_force_) {
      if (std::ranges::find(wanted, each.source->name, &repair::name) == wanted.end())
        each.code->set_retired(true);
    }
    for (const loaded& each : arriving) {
      if (std::ranges::find(in_force_, each.source->name,
                            [](const loaded& old) { return old.source->name; }) == in_force_.end())
        each.code->set_retired(true);
    }
    in_force_.splice(in_force_.end(), arriving);
    std::list<loaded> stacked;
    for (const repair_pointer& each : wanted)
      stacked.splice(stacked.end(), in_force_, std::ranges::find(in_force_, each, &loaded::source));
    in_force_ = std::move(stacked);
    relink();
    for (const loaded& each : in_force_) each.code->set_retired(false);
    close_idle_sites();
  }

  // Returns whether some still wait, with calls passing through unchanged.
  bool close_idle_sites() {
    bool any_wait = false;
    std::erase_if(open_, [&](const auto& each) {
      os::line problem;
      const auto& [site, is_in_use] = each;
      if (is_in_use) return false;
      const bool is_closed = site->set_open(false, problem);
      if (!is_closed && !std::exchange(has_warned_, true))
        os::say("a function's first bytes are not restored yet: {}.", problem.c_str());
      any_wait |= !is_closed;
      return is_closed;
    });
    has_warned_ = any_wait;
    return any_wait;
  }

 private:
  struct loaded {
    loaded(repair_pointer from, image& file) : source{std::move(from)}, code{&file} {
      for (const repair::function& each : source->functions) {
        if (entries.emplace_back(code->patch_entry(each.name.c_str())) == nullptr)
          refuse("it does not have {}", each.name);
      }
    }

    repair_pointer source;
    image* code;
    std::vector<void*> entries;
  };

  // A file that comes again gets the code that it had, so cycles do not pile up.
  image& code_for(const repair& patch) {
    const auto [place, is_new] =
        files_.try_emplace({patch.name, patch.bytes}, patch.bytes, patch.name, compartment{});
    if (is_new) place->second.connect(image::find_gate, nullptr);
    if (patch.counts != nullptr) place->second.count_calls_in(*patch.counts);
    return place->second;
  }

  void open_sites(const std::list<loaded>& arriving) {
    for (const loaded& patch : arriving) {
      for (const repair::function& each : patch.source->functions) {
        os::line problem;
        if (!each.site->set_open(true, problem)) {
          close_idle_sites();
          refuse("{} cannot be redirected: {}", each.name, problem.c_str());
        }
        open_.try_emplace(each.site, false);
      }
    }
  }

  // From the inside out, so that every link leads to one that is ready.
  void relink() {
    std::map<redirect_site*, void*> outermost;
    for (const auto& [site, is_in_use] : open_) outermost[site] = site->original();
    for (const loaded& patch : in_force_) {
      for (std::size_t index = 0; index < patch.entries.size(); ++index) {
        const repair::function& each = patch.source->functions[index];
        void* next = std::exchange(outermost[each.site], patch.entries[index]);
        patch.code->link(each.name.c_str(), next, next);
      }
    }
    for (const auto& [site, entry] : outermost) {
      site->aim(entry);
      open_[site] = entry != site->original();
    }
  }

  std::map<std::pair<std::string, std::string>, image> files_;
  std::list<loaded> in_force_;
  std::map<redirect_site*, bool> open_;
  bool has_warned_ = false;
};

}  // namespace compart::detail
#pragma GCC visibility pop
