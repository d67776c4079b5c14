#include "checked_call.hpp"

#include <compart/marshal/function.hpp>

#include "checked_constants.hpp"
#include "checked_gaps.hpp"
#include "checked_pointers.hpp"
#include "checked_results.hpp"
#include "checked_synced.hpp"
#include "incoming.hpp"
#include "program.hpp"

namespace compart::detail::remote {
namespace {

// A kept one has to stay where the marshaller will look for it.
bool has_movable_table(const loan& lent) {
  const shape& means = lent.what->means;
  return lent.of == loan::type::rows && lent.what == lent.argument && !means.is_kept && !means.stays_in_place;
}

wire::page_rights rights_for(const loan& lent) {
  using enum wire::page_rights;
  const shape& means = lent.what->means;
  if (lent.of == loan::type::slot) return means.behind == indirection::yields ? write_first : read_write;
  // The same struct may be passed again as an output, and the two then share the copy.
  if (!flows_out(means.way)) return lent.is.written ? read_write : wire::page_rights::read;
  const bool holds_input = flows_in(means.way) || means.stays_in_place ||
                           (lent.of == loan::type::rows && !has_movable_table(lent));
  return holds_input ? read_write : write_first;
}

}  // namespace

checked_call::checked_call(ledger& records, const library_call& call, program& code,
                           std::shared_ptr<helper> other)
    : helper_call{records, call, code, std::move(other)}, copies_{*peer->lifetime->checked} {
  remember_signature(call.type, false);
}

room checked_call::take_room(std::size_t size, placement where) {
  if (peer->is_over()) throw peer->cause_of_death(false);
  return new_copies_.emplace_back(
      new_copy{copies_.take(size, where, ledger_.argument), ledger_.argument, where});
}

library_address checked_call::reallocate(library_address block, std::size_t old_size, std::size_t size) {
  std::optional<checked_stand_ins::stand_in> old = remove_stand_in(block);
  library_address moved;
  if ((old || !block) && open_callback_ != nullptr &&
      copies_.stand_ins.has_room_for(size, peer->rooms().capacity())) {
    const field& what = open_callback_->result;
    const room made = copies_.take(checked_stand_ins::padded(size), placement::before_guard, &what);
    copies_.open(made, {&what, &what}, wire::page_rights::read_write, orders_);
    copies_.stand_ins.add({made, size, &what});
    if (old) std::memcpy(made.bytes, old->copy.bytes, std::min(size, old->size));
    moved = made.address;
  } else {
    moved = helper_call::reallocate(old ? library_address{} : block, old_size, size);
    if (old) conversation::write(moved.bits, bytes_in(old->copy.bytes, std::min(size, old->size)));
  }
  if (old) old->copy.give_back();
  return moved;
}

void checked_call::release(library_address block, std::size_t size) {
  std::optional<checked_stand_ins::stand_in> old = remove_stand_in(block);
  old ? old->copy.give_back() : helper_call::release(block, size);
}

std::optional<checked_stand_ins::stand_in> checked_call::remove_stand_in(library_address block) {
  std::optional<checked_stand_ins::stand_in> old = copies_.stand_ins.remove(block);
  if (old && old->is_overrun()) stop(overrun_of_block({old->what, old->what}));
  return old;
}

// In a call that streams, the marshaller reads the handle's buffers to see whether they have changed.
void checked_call::before_lending() {
  const auto streams = [](const used_handle& each) { return each.what->means.streams != flow::none; };
  std::ranges::any_of(ledger_.handles(), streams) ? stop_watching_results() : check_watched_results();
}

// Only now is it known what each copy is for.
void checked_call::set_rights() {
  const call_vector<wire::page_order> closing = copies_.orders_to_close();
  call_vector<wire::page_order> orders = std::exchange(orders_, {});
  orders.insert(orders.begin(), closing.begin(), closing.end());
  for (const new_copy& each : std::exchange(new_copies_, {})) {
    const auto owns_it = [&](const loan& lent) { return lent.copy.bytes == each.bytes; };
    if (loan* own = find_in(ledger_.loans, owns_it)) outputs_.mark(ledger_, *own);
    if (const loan* owner = ledger_.find_loan(owns_it)) {
      copies_.open(each, {owner->argument, owner->what}, rights_for(*owner), orders);
      continue;
    }
    // A handle owns it: its struct, a buffer that stays in place, or synced memory.
    const loan* user = find_in(ledger_.loans, [&](const loan& lent) {
      return lent.is_copy() && address_range{each.address.bits, each.size + 1}.contains(lent.view.bits);
    });
    if (user != nullptr) {
      copies_.open(each, {user->argument, user->what}, wire::page_rights::read_write, orders);
    } else {
      copies_.open(each, {each.argument, each.argument},
                   rights_without_loan(*each.argument, each.size, each.where), orders);
    }
  }
  if (orders.empty()) return;
  const block carrier = allocate(orders.size() * sizeof(wire::page_order));
  std::memcpy(carrier.bytes, orders.data(), carrier.size);
  if (ask_for(wire::service::set_page_rights, carrier.address.bits, orders.size()) != 0)
    throw unsupported{"its helper has too many copies open. Raise vm.max_map_count"};
  copies_.note_carried_out(closing);
}

// The marshaller puts the pointers to rows just before them, where reading one too many would not fault.
void checked_call::move_row_tables(word* lent) {
  for (const loan* each = ledger_.loans; each != nullptr; each = each->next) {
    if (!has_movable_table(*each)) continue;
    const block& table =
        row_tables_.emplace_back(copies_.take(each->rows.size_bytes(), placement::before_guard, each->what));
    std::memcpy(table.bytes, each->bytes, table.size);
    copies_.open(table, {each->what, each->what}, wire::page_rights::read_write, orders_);
    lent[each->what->index] = table.address.bits;
  }
}

// The library would get the program's changes in such a call, if the description allowed any.
void checked_call::check_borrowed_inputs() {
  for (const used_handle& used : ledger_.handles()) {
    if (used.what->means.streams == flow::none || used.record == nullptr || used.record->resources == nullptr)
      continue;
    for (mirror_group& group : mirrors_of(*used.record->resources)) {
      const mirror* root = group.is_given ? nullptr : group.starting_at(group.root);
      if (root != nullptr && !root->is_writable && root->digest != 0 &&
          root->digest != root->present_digest())
        stop(lost_change({group.what, group.what}));
    }
  }
}

void checked_call::note_borrowed_input(const field& what, word copy) {
  for (const used_handle& used : ledger_.handles()) {
    if (used.record == nullptr || used.record->resources == nullptr) continue;
    for (mirror_group& group : mirrors_of(*used.record->resources)) {
      if (mirror* root = group.what == &what && !group.is_given ? group.starting_at(copy) : nullptr)
        root->digest = root->present_digest();
    }
  }
}

void checked_call::run(wire::message& request) {
  check_borrowed_inputs();
  remember_raw_arguments(ledger_, request.values);
  remember_raw_contents(ledger_, call_.type);
  move_row_tables(request.values);
  set_rights();
  std::copy_n(request.values, call_.type.parameters.count, sent_);
  helper_call::run(request);
  result_ = extended(request.values[0], call_.type.result.type);
  note_from_library(call_.type.result, result_);
}

// It owns nothing while the callback runs, which may leave by longjmp.
void checked_call::on_callback(wire::message& message) {
  const signature& type = *callback_in(message).type;
  remember_signature(type, true);
  open_callback_ = &type;
  callback_inputs_.clear();
  word given[most_parameters];
  read_arguments(type, message, given);
  for (const field& item : type.parameters) note_from_library(item, given[item.index]);

  helper_call::on_callback(message);
  open_callback_ = nullptr;
  given_back_.clear();
  for (const callback_input& each : callback_inputs_) {
    if (std::hash<std::string_view>{}(each.bytes) != each.digest) stop(lost_change(each.place));
  }
  remember_raw_contents(ledger_, type);
  set_rights();
}

void checked_call::before_commit() {
  if (const std::optional<finding> found = outputs_.find_mistake(ledger_, result_)) stop(*found);
  if (const std::optional<finding> found = find_overwritten_gaps(ledger_)) stop(*found);
}

word checked_call::import(const field& what, library_address source, const siblings& around,
                          const signature* callback) {
  const word copy = helper_call::import(what, source, around, callback);
  std::ranges::for_each(std::exchange(results_to_watch_, {}), watch_result);
  const shape& means = what.means;
  if ((means.is != kind::buffer && means.is != kind::record) || means.behind == indirection::array ||
      means.length.from == amount::source::terminator)
    return copy;
  const std::string_view bytes = bytes_in(bytes_at(copy), around.size(what, means.length));
  if (means.lasts == lifetime::forever && !has_pointers(means))
    return guarded_constant(bytes, call_.type.name, what);
  if (means.lasts == lifetime::handle && means.way == flow::in && what.name == nullptr &&
      !has_pointers(means))
    note_borrowed_input(what, copy);
  if (callback != nullptr && means.lasts == lifetime::call && means.way == flow::in && what.name == nullptr)
    callback_inputs_.push_back({{&what, &what}, bytes, std::hash<std::string_view>{}(bytes)});
  return copy;
}

// If it is not, then the zeros that the program finds in its copy are right.
bool checked_call::is_filled_in(const mirror& made) {
  std::byte start[arch::page_size] = {};
  read(start, made.source.bits, std::min(made.size, sizeof start));
  return std::ranges::any_of(start, [](std::byte each) { return each != std::byte{}; });
}

// The marshaller gives no guard page to what the program may free, or to the later parts of a tree.
void checked_call::prepare_mirror(mirror& made, const signature& giver) {
  const shape& means = made.what->means;
  const bool is_allocated = means.is == kind::allocation || means.is_uninitialised;
  const bool is_to_be_filled =
      means.is == kind::buffer && means.way == flow::out && means.lasts == lifetime::handle && !is_allocated;
  // Not a callback's texts or a tree's, which are too many.
  const bool is_sole_text =
      is_text(means.is) && made.what == &ledger_.function->result && means.behind == indirection::none;
  // One with room to grow would be given more than this has.
  if ((means.is != kind::buffer && means.is != kind::record && !is_allocated && !is_sole_text) ||
      made.capacity != made.size + 1 || (made.unguarded == nullptr && !is_to_be_filled))
    return;
  std::byte* block = allocate_freeable(
      is_allocated ? round_up(made.size, alignof(std::max_align_t)) : made.size, *made.what, giver.name);
  if (block == nullptr) return;
  made.guarded = {};
  made.unguarded.reset(made.bytes = block);
  if (is_to_be_filled && is_filled_in(made)) results_to_watch_.push_back(address_of(block));
}

// A synced struct has no loan in which its raw pointers could be found.
library_address checked_call::hand_back(const field& what, word pointer) {
  const library_address given = helper_call::hand_back(what, pointer);
  if (what.name != nullptr && ledger_.argument == &what && given.bits == pointer)
    remember_raw_pointer(given_by::application, {{&what, &what}, pointer});
  return given;
}

void checked_call::note_taken(const taken_data& data) {
  if (data.is == taken_data::form::pointer && data.content.size() == sizeof(word))
    note_from_library(data.what, load_word(data.content.data()), true);
}

void checked_call::note_from_library(const field& what, word value, bool is_element) {
  if (!is_element && what.means.behind != indirection::none) return;
  if (what.means.is == kind::user_data && value != 0) given_back_.push_back(value);
  if (what.means.is == kind::opaque && what.name == nullptr)
    remember_raw_pointer(given_by::library, {{&what, &what}, value});
}

std::optional<finding> checked_call::explain(const breach& found) {
  if (found.kind != violation_kind::bad_result) {
    const bool is_write = found.access == arch::memory_access::write;
    if (std::optional<finding> withheld = use_of_withheld_field(copies_, sent_, found.address))
      return withheld;
    return explain_crash(ledger_, found, copies_.copy_near(found.address), is_write);
  }
  for (const word value : given_back_) {
    if (is_granted_user_data(ledger_, value)) continue;
    if (std::optional<finding> unkept = return_of_unkept_user_data(value)) return unkept;
    if (std::optional<finding> unkept = return_of_unkept_field(copies_, value)) return unkept;
  }
  return std::nullopt;
}

breach checked_call::best_account(const breach& found) {
  // The thread whose call was at fault knows more, and is about to end the process.
  if (found.is_bystander) os::sleep_for(os::second);
  if (const std::optional<finding> explained = explain(found)) stop(*explained, found.backtrace);
  const std::string where = open_callback_ != nullptr ? fmt::format("the callback {}", open_callback_->name)
                                                      : std::string{call_.type.name};
  if (found.kind == violation_kind::bad_result)
    stop({fmt::format("broke the description of {}", where), with_parameters(found.what).c_str()});
  stop({fmt::format("failed in {}", where), found.what, advice_on_failure(found.kind)}, found.backtrace);
}

void checked_call::note_refusal(const unsupported& error) {
  stop({fmt::format("cannot be given copies for {}", call_.type.name), with_parameters(error.why).c_str()});
}

void checked_call::stop(const finding& found, std::string_view backtrace) const {
  stop_at(code_.library_name, found, call_.type, backtrace);
}

}  // namespace compart::detail::remote
