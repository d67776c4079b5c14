#include "homes.hpp"

#include <compart/gate/recipe.hpp>

#include "handles.hpp"

namespace compart::detail::remote {
namespace {

// While this thread makes a twin. It holds a lock then, so no signal handler's call finds this.
thread_local helper* home_of_twin = nullptr;

handle_record* make_again(const route& known) {
  return find_handle(call_copy(*known.made_from->function, *known.copy, known.made_from->values));
}

bool is_dictionary(const used_handle& used) {
  const shape& means = used.what->means;
  return means.layout->remade_by != nullptr && means.part == role::uses && means.behind == indirection::none;
}

// Held. Null if it cannot be made.
[[gnu::cold]] handle_record* twin_in(helper& wanted, const library& owner, const handle_record& original) {
  const route* known = listed_route(owner, original.address);
  if (known == nullptr || known->made_from == nullptr) return nullptr;
  const os::locked lock{program::revival_mutex};
  std::vector<handle_record*>& twins = remote_part_of(&original)->twins;
  std::erase_if(twins, [](handle_record* each) { return each->is_poisoned() && (end_handle(*each), true); });
  for (handle_record* each : twins) {
    if (remote_part_of(each)->home == wanted.lifetime) return hold(each);
  }
  home_of_twin = &wanted;
  handle_record* made = make_again(*known);
  home_of_twin = nullptr;
  if (made == nullptr) return nullptr;
  // Or each violation would leave a helper behind for as long as the dictionary lives.
  remote_resources_of(*made)->keep(nullptr);
  return hold(twins.emplace_back(made));
}

}  // namespace

[[gnu::cold]] void revive(const library& owner, handle_record& lost) {
  const route* known = listed_route(owner, lost.address);
  if (known == nullptr || known->made_from == nullptr) return;
  const os::locked lock{program::revival_mutex};
  if (!lost.is_poisoned()) return;
  handle_record* fresh = make_again(*known);
  if (fresh == nullptr) return;
  lost.in_library = fresh->in_library.load();
  if (remote_resources* held = remote_resources_of(lost)) {
    held->is_damaged = false;
    held->keep(remote_part_of(fresh)->home.latest());
  }
  lost.resources->poisoned = false;
  std::swap(lost.kept, fresh->kept);
  remote_part_of(&lost)->number = remote_part_of(fresh)->number;
  remote_part_of(&lost)->home.move_to(remote_part_of(fresh)->home.latest());
  end_handle(*fresh);
}

std::shared_ptr<helper> home_of_call(ledger& ledger, const library_call& call) {
  if (home_of_twin != nullptr) return home_of_twin->lifetime->running.lock();
  const used_handle* subject = nullptr;
  for (const used_handle& each : ledger.handles()) {
    if (remote_part_of(each.record) != nullptr &&
        (subject == nullptr || (is_dictionary(*subject) && !is_dictionary(each))))
      subject = &each;
  }
  std::shared_ptr<helper> home =
      subject != nullptr ? remote_part_of(subject->record)->home->running.lock() : nullptr;
  if (home == nullptr || home->is_over()) return nullptr;

  for (used_handle& each : ledger.handles()) {
    const remote_handle* known = remote_part_of(each.record);
    if (known == nullptr || known->home == home->lifetime) continue;
    if (handle_record* twin =
            is_dictionary(each) ? twin_in(*home, *call.path.function.bound->owner, *each.record) : nullptr) {
      let_go(*std::exchange(each.record, twin));
      ledger.values[each.what->index] = each.address = twin->address;
    } else if (process().violations->limiter.admits()) {
      os::say(
          "{} fails: a violation came between the making of its handles, so they are in different copies of "
          "the library.",
          call.type.name);
    }
  }
  return home;
}

}  // namespace compart::detail::remote
