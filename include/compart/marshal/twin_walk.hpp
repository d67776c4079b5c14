#pragma once

#include <compart/marshal/twin.hpp>

// One crossing of a set of twins, in either direction: which twin a pointer leads to, and which are yet to be
// visited. A list may be as long as the input says, so this does not recurse.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline bool has_callbacks(const record* type) {
  return type != nullptr &&
         type->fields.any([](const field& item) { return item.means.is == kind::callback; });
}

class twin_walk {
 public:
  twin_walk(ledger& call, twin_index& twins, unsigned visit, const shape* use, const shape* callback)
      : ledger_{call},
        memory_{*call.memory},
        twins_{twins},
        visit_{visit},
        use_{use},
        callback_{callback},
        only_streams_{use != nullptr && use->only_streams != nullptr && use->only_streams({call.values, 0})} {
  }

  void visit(twin& due) {
    if (std::exchange(due.visit, visit_) != visit_) due.next_due = std::exchange(first_due_, &due);
  }

  // `own_type` is that of the struct that holds the pointer, if one does.
  twin_form form_of(const field& what, const siblings& around, const record* own_type) const {
    const shape& means = what.means;
    const record* type = means.holds_own_type ? own_type : means.layout;
    const std::size_t size = means.is != kind::buffer ? type->size : around.size(what, means.length);
    if (size > process().safe.size)
      ledger_.refuse(what, "its length is not known, or is more than the machine's memory");
    if (means.behind == indirection::array)
      return {nullptr, saturated_product(around.count(means.array_length), sizeof(word)), size, true};
    if (type != nullptr) require_no_hidden_pointer(ledger_, what, *type);
    return {type != nullptr && (type->fields.pointers != 0 || means.is == kind::handle) ? type : nullptr,
            size};
  }

  // Returns where the library finds what the application points to.
  library_address lend(const field& what, word pointer, const twin_form& form, bool is_attached = false) {
    if (pointer == 0) return {};
    twin* found = twins_.with_original(pointer, form);
    if (found == nullptr) {
      if (form.is_flat() && memory_.can_reach(pointer)) return {pointer};
      if (what.means.lasts != lifetime::call)
        ledger_.refuse(what,
                       "it is not what the library put there for this handle. Its struct may have been "
                       "moved, or made by a gated library");
      is_hidden(ledger_, what, pointer, what.means.way);
      if (within_bounds(pointer, form.size) != form.size)
        ledger_.refuse(what, "it runs past the end of its block");
      room copy = memory_.lend(std::max<std::size_t>(form.size, 1), placement::stable);
      copy.secret_bytes = in_safe(pointer) ? form.size : 0;
      (found = &twins_.add(what, form, pointer, copy.address))->copy = copy;
    }
    found->is_attached |= is_attached;
    visit(*found);
    return found->view + (pointer - found->original);
  }

  // Returns where the application finds what the library points to.
  word accept(const field& what, library_address pointer, const twin_form& form) {
    if (!pointer) return 0;
    twin* found = twins_.with_view(pointer, form);
    if (found == nullptr) {
      if (form.is_flat() && !memory_.is_isolated()) {
        if (overlaps_safe({pointer.bits, form.size})) ledger_.points_into_safe(what, pointer.bits);
        return pointer.bits;
      }
      const std::size_t limit = static_cast<std::size_t>(process().helper_mebibytes) << 20;
      void* copy = form.size < limit && twins_.bytes_held() < limit - form.size
                       ? std::calloc(form.size + 1, 1)
                       : nullptr;
      if (copy == nullptr)
        ledger_.bad_result("{} is larger than COMPART_MEMORY_LIMIT allows", label(what).c_str());
      (found = &twins_.add(what, form, address_of(copy), pointer))->is_librarys = true;
    }
    visit(*found);
    return found->original + (pointer - found->view);
  }

 protected:
  // Null once all have been visited.
  twin* next() { return first_due_ != nullptr ? std::exchange(first_due_, first_due_->next_due) : nullptr; }

  // The application's pointer may dangle in the calls that do not use it.
  [[nodiscard]] bool is_used(const field& item) const {
    if (use_ != nullptr && use_->way == flow::out && item.means.is != kind::user_data && item.means.is_synced)
      return item.means.is_kept;
    return item.means.streams == flow::none || use_ == nullptr ||
           flows_meet(item.means.streams, use_->streams);
  }

  [[nodiscard]] bool callback_streams(flow way) const {
    return callback_ != nullptr && flows_meet(callback_->streams, way);
  }
  // The pointers to look at. In a call that only streams, the others are passed over unless something else
  // has changed.
  [[nodiscard]] word pointers_of(const twin& each, const std::byte* now, const std::byte* before) const {
    const field_list& fields = each.form.type->fields;
    if (!only_streams_ || each.is_new || each.is_attached || each.form.size != each.form.type->size)
      return fields.pointers;
    const address_range changed = differing_part(now, before, each.form.size);
    for (std::size_t offset = changed.begin; offset < changed.end(); ++offset) {
      if (now[offset] == before[offset]) continue;
      bool is_streaming = false;
      fields.for_each_in(fields.streaming, [&](const field& item) {
        if (!is_streaming && item.overlaps(offset, 1))
          is_streaming = true, offset = item.offset + item.type.size - 1;
      });
      if (!is_streaming) return fields.pointers;
    }
    return fields.pointers & fields.streaming;
  }

  static twin_form row_of(const twin& array) { return {nullptr, array.form.row_size}; }

  void write_to_library(twin& each, const std::byte* bytes, address_range part) {
    if (part.size == 0) return;
    const std::string_view content = bytes_in(bytes + part.begin, part.size);
    if (each.is_librarys) {
      const suspecting library{*ledger_.frame, memory_.is_isolated() ? nullptr : ledger_.frame};
      return memory_.write(*each.what, each.view + part.begin, content, !each.form.is_flat());
    }
    std::memcpy(each.copy.bytes + part.begin, content.data(), part.size);
    memory_.note_given(each.view + part.begin, content, !each.form.is_flat());
  }

  void push_flat(twin& each) {
    address_range part;
    until_fault([&] {
      const address_range changed =
          each.is_new ? address_range{0, each.form.size}
                      : differing_part(bytes_at(each.original), each.shown(), each.form.size);
      std::memcpy(each.shown() + changed.begin, bytes_at(each.original + changed.begin), changed.size);
      part = changed;
    });
    each.is_new = false;
    write_to_library(each, each.shown(), part);
    count_copied(ledger_, part.size);
  }

  ledger& ledger_;
  library_memory& memory_;
  twin_index& twins_;
  const unsigned visit_;
  const shape *use_, *callback_;
  const bool only_streams_;

 private:
  twin* first_due_ = nullptr;
};

}  // namespace compart::detail
#pragma GCC visibility pop
