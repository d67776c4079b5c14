#pragma once

#include <compart/marshal/indirect.hpp>
#include <compart/marshal/twin_cursor.hpp>
#include <compart/marshal/twin_walk.hpp>
#include COMPART_DETAIL_CALLBACK_STUBS

// Checks the library's changes, and brings them to the application's copies.

#pragma GCC visibility push(hidden)
namespace compart::detail {

class twin_pull : public twin_walk {
 public:
  using twin_walk::twin_walk;

  void run() {
    while (twin* each = next()) {
      // An input of the application's does not come back, and a library does not change what it has shown as
      // one.
      if (each->is_librarys ? !each->is_new && !flows_out(each->what->means.way)
                            : each->is_new || !flows_out(each->what->means.way))
        continue;
      each->form.is_flat() ? pull_flat(*each) : pull_with_pointers(*each);
    }
  }

 private:
  void read_from_library(twin& each, std::byte* to) {
    each.is_librarys ? memory_.read(*each.what, to, each.view, each.form.size)
                     : (void)std::memcpy(to, each.copy.bytes, each.form.size);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

  void write_to_application(twin& each, const std::byte* bytes, address_range part) {
    copy_or_reject(ledger_, *each.what, "write",
                   [&] { std::memcpy(bytes_at(each.original + part.begin), bytes + part.begin, part.size); });
  }

  void pull_flat(twin& each) {
    if (!each.is_librarys) {
      const address_range part = differing_part(each.copy.bytes, each.shown(), each.form.size);
      std::memcpy(each.shown() + part.begin, each.copy.bytes + part.begin, part.size);
      memory_.note_taken({taken_data::form::bytes, *each.what, each.view, 0,
                          bytes_in(each.shown(), each.what->means.has_record ? each.form.size : 0)});
      count_copied(ledger_, part.size);
      return write_to_application(each, each.shown(), part);
    }
    // The application may have changed a row that it is now given again.
    if (!std::exchange(each.is_new, false)) push_flat(each);
    read_from_library(each, each.shown());
    write_to_application(each, each.shown(), {0, each.form.size});
  }

  void pull_with_pointers(twin& each) {
    const std::size_t size = each.form.size;
    read_from_library(each, each.incoming());
    std::memcpy(each.outgoing(), each.shown(), size);
    if (each.form.has_rows) {
      for (std::size_t offset = 0; offset < size; offset += sizeof(word)) {
        const word row = load_word(each.incoming() + offset);
        memory_.note_taken(
            {taken_data::form::pointer, *each.what, each.view, offset, bytes_in(&row, sizeof row)});
        store_word(each.outgoing() + offset, accept(*each.what, {row}, row_of(each)));
        store_word(each.given() + offset, row);
      }
    } else {
      if (!each.is_librarys)
        memory_.note_taken({taken_data::form::structs, *each.what, each.view, 0,
                            bytes_in(each.incoming(), size), each.form.type});
      for (std::size_t offset = 0; offset < size; offset += each.form.type->size) pull_struct(each, offset);
    }
    const bool was_output = std::exchange(each.marker, 0) != 0, was_new = std::exchange(each.is_new, false);
    // A field that was written may share a byte with the marker.
    copy_changes(each.outgoing(), each.incoming(), each.given(), size, was_output ? shortest_tail : 1);
    if (!each.form.has_rows && each.form.type->fields.computed != 0 && !was_output && !was_new)
      require_lengths_kept(each);
    // All at once, so that the application never finds a length without its pointer.
    copy_or_reject(ledger_, *each.what, "write",
                   [&] { copy_changes(bytes_at(each.original), each.outgoing(), each.shown(), size); });
  }

  void require_lengths_kept(twin& each) {
    const field_list& fields = each.form.type->fields;
    for (std::size_t offset = 0; offset < each.form.size; offset += each.form.type->size) {
      const siblings before{fields, each.shown() + offset}, given{fields, each.given() + offset};
      if (std::memcmp(before.bytes, each.outgoing() + offset, each.form.type->size) != 0)
        require_no_growth(ledger_, {before, given, {fields, each.outgoing() + offset}});
    }
  }

  // Leaves the incoming and given pointers the same, so that only numbers differ afterwards.
  void pull_struct(twin& each, std::size_t offset) {
    const field_list& fields = each.form.type->fields;
    const struct_versions seen{
        {fields, each.shown() + offset}, {fields, each.given() + offset}, {fields, each.incoming() + offset}};
    word taken = 0, frozen = 0;
    if (fields.fixed != 0 && each.marker == 0 && !each.is_new) require_fixed_fields(ledger_, seen);
    fields.for_each_in(pointers_of(each, each.incoming(), each.given()), [&](const field& item) {
      if (seen.now.is_overlaid(item)) return;
      const word pointer = seen.now.pointer(item);
      const bool is_frozen = pointer == not_yielded || (pointer != 0 && !seen.now.has(item));
      (is_frozen ? frozen : taken) |= word{1} << item.index;
      if (!is_frozen) store_word(each.outgoing() + offset + item.offset, pull_field(each, item, seen));
    });
    fields.for_each_in(taken, [&](const field& item) {
      store_word(each.given() + offset + item.offset, seen.now.pointer(item));
    });
    fields.for_each_in(frozen, [&](const field& item) {
      store_word(each.incoming() + offset + item.offset, seen.as_lent.pointer(item));
    });
  }

  word pull_field(twin& each, const field& item, const struct_versions& seen) {
    const shape& means = item.means;
    const library_address pointer{seen.now.pointer(item)};
    const bool has_changed = pointer.bits != seen.as_lent.pointer(item) || each.is_new;
    if (means.moves != cursor::none)
      return pull_cursor(ledger_, each, item, seen, callback_streams(flow::out));
    if (means.is_synced) return pull_link(each, item, seen, has_changed);
    if (means.is == kind::deallocation) return 0;
    if (!has_changed) {
      if (means.is == kind::buffer && !same_length(item, seen.now, seen.as_lent))
        ledger_.bad_result("the length of {} was changed", label(item).c_str());
      return seen.before.pointer(item);
    }
    if (means.is == kind::callback && means.calls_method != nullptr && each.is_librarys) {
      if (const used_handle* owner = ledger_.subject();
          owner != nullptr && each.owner.handle == 0 && owner->address != 0)
        each.owner.list(each.original, owner->address, *each.form.type);
      return pointer ? show_method(item, pointer) : 0;
    }
    if ((means.is == kind::callback || means.is == kind::user_data) && each.marker == 0 && !each.is_new)
      ledger_.bad_result("{} is the application's, and was overwritten", label(item).c_str());
    if (means.is == kind::handle && means.part == role::creates && pointer)
      return accept_late_handle(ledger_, item, pointer);
    return detail::accept(ledger_, item, pointer, seen.now);
  }

  word pull_link(twin& each, const field& item, const struct_versions& seen, bool has_changed) {
    const library_address pointer{seen.now.pointer(item)};
    const record* type = item.means.holds_own_type ? each.form.type : item.means.layout;
    // The application takes such a struct for the start of a larger one of its own.
    if (has_changed && item.means.lasts == lifetime::call && has_callbacks(type) &&
        (pointer || each.marker == 0 || item.means.is_kept))
      ledger_.bad_result("{} holds callbacks, and was replaced", label(item).c_str());
    if (!has_changed && (!pointer || !is_used(item))) return seen.before.pointer(item);
    if (!pointer) return 0;
    const twin_form form = form_of(item, seen.now, each.form.type);
    if (const twin* had = twins_.starting_at(pointer);
        had != nullptr && !had->is_librarys && !had->holds(0, form))
      ledger_.bad_result("the length of {} was changed", label(item).c_str());
    return accept(item, pointer, form);
  }

  word show_method(const field& item, library_address function) {
    callback_registry& registry = *process().callbacks;
    const word target = memory_.method_target(item, function);
    if (target == 0) ledger_.bad_result("{} is not a function of the library's", label(item).c_str());
    // A call's site is the start of its function's record, unless that is a method too.
    const call_site* site = ledger_.frame->site;
    const auto* caller =
        registry.find([&](const callback_registry::entry& each) { return &each.method.site == site; });
    const auto* shown_in =
        caller != nullptr ? caller->method.shown_in : reinterpret_cast<const wrapped_function*>(site);
    return registry
        .entry_for(target, *item.means.called, arch::callback_stub,
                   {&item, shown_in, {site->library, item.name, site->home}, memory_.is_isolated()})
        .stub;
  }
};

}  // namespace compart::detail
#pragma GCC visibility pop
