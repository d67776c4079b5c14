#pragma once

#include <list>

#include <compart/handles/constants.hpp>
#include <compart/marshal/mirrors.hpp>
#include <compart/marshal/twins.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

static_assert(may_isolate, "define COMPART_DETAIL_MAY_ISOLATE for all of this module");

// What handles that share memory have had copied out of an isolated library.
class mirrored_resources : public backend_state {
 public:
  std::list<mirror_group> mirrors;
  bool gives_arrays = false, gives_others = false;  // to the application, also those that come later

  [[nodiscard]] bool gives(const field& what) const {
    return what.means.is_given_away &&
           (what.means.behind == indirection::array ? gives_arrays : gives_others);
  }
};

// The most that an isolated library may have the application hold for one handle or call.
inline std::size_t memory_limit() { return static_cast<std::size_t>(process().helper_mebibytes) << 20; }

// For a library whose pointers the application never follows. It gets copies instead, which last as long as
// the description says that the originals do.
class isolated_memory : public library_memory {
 public:
  word import(const field& what, library_address source, const siblings& around,
              const signature* callback) override {
    const shape& means = what.means;
    require_length_not_negative(what, around);
    // A handler may keep the message for after its jump.
    const bool is_message = callback != nullptr && callback->handles_errors && is_text(means.is);
    const used_handle* owner = ledger_.created.what != nullptr || ledger_.handle_count == 0
                                   ? ledger_.subject()
                                   : &ledger_.handles().back();
    const bool has_owner =
        owner != nullptr && owner->record != nullptr && owner->record->resources != nullptr;
    if (means.lasts == lifetime::callers) return import_owned(what, source, around);
    if (callback != nullptr && means.lasts == lifetime::call && !(is_message && has_owner))
      return copy_into(for_callback_, memory_limit(), what, source, around, callback);
    // With no handle, what a callback borrows lasts until that returns.
    if (const ledger* outer = ledger_in(ledger_.frame->outer);
        means.lasts == lifetime::handle && !has_owner && ledger_.is_in_same_space(outer))
      return copy_into(static_cast<isolated_memory*>(outer->memory)->for_callback_, memory_limit(), what,
                       source, around, nullptr);
    if (means.lasts == lifetime::forever || !has_owner) return import_constant(what, source, around);

    // It belongs to the last handle, as a png_info's chunks do. A buffer to be filled lasts until the next.
    std::list<mirror_group>& groups = mirrors_of(*owner->record->resources);
    if (is_message || means.ends_at_next || (means.is == kind::buffer && means.way == flow::out))
      groups.remove_if([&](const mirror_group& each) { return each.what == &what; });
    std::size_t held = 0;
    mirror_group* group = nullptr;
    for (mirror_group& each : groups) {
      held += each.bytes_held;
      if (each.what == &what && each.root_source == source && callback == nullptr &&
          means.is != kind::allocation)
        group = &each;
    }
    if (group != nullptr && group->is_given && group->starting_at(group->root) != nullptr) return group->root;
    if (group == nullptr || group->is_given) group = &groups.emplace_front();
    // The application may give it to free().
    if (means.is_given_away) group->guards_left = 0;
    group->what = &what;
    group->root_source = source;
    group->ends_at_reset =
        means.ends_at_reset && (means.tests == nullptr || means.tests(around.for_wrapper()));
    group->root =
        copy_into(*group, memory_limit() - std::min(held, memory_limit()), what, source, around, callback);
    if (means.is == kind::allocation) keep_contents_of_resized(groups, *group);
    if (mirrored_part(*owner->record->resources).gives(what)) group->give_to_application();
    return group->root;
  }

  twin_set* make_twins(const field& /*what*/) final { return twins::make(); }

  void reset_handle(handle_record& handle) final {
    if (handle.resources != nullptr)
      mirrors_of(*handle.resources).remove_if([](const mirror_group& each) { return each.ends_at_reset; });
  }

  void hand_over(handle_record* handle, new_owner owner) final {
    if (handle == nullptr) return;
    mirrored_resources& held = mirrored_part(*handle->resources);
    if (owner != new_owner::application_but_for_arrays) held.gives_arrays = owner == new_owner::application;
    held.gives_others |= owner != new_owner::library;
    for (mirror_group& each : held.mirrors) {
      if (held.gives(*each.what)) each.give_to_application();
      if (owner == new_owner::library) each.for_each_given_row([](library_address) {});
    }
  }

  // One that the library gave to be freed is malloc's here, and gone there.
  library_address hand_back(const field& what, word pointer) override {
    const bool frees = what.means.is == kind::deallocation;
    if (const library_address source = source_of(pointer, frees, false)) return source;
    if (const library_address end = frees ? library_address{} : source_of(pointer, false, true)) return end;
    if (!frees) return {pointer};
    if (ledger_.made_by != caller::application) return {};
    if (what.name != nullptr) {
      // A hook for it may come in a later argument.
      freed_fields_.push_back(pointer);
    } else if (!what.means.skips_hook && handle_for_hook(ledger_, ledger_.resources->free_hook) != 0) {
      to_hook_ = pointer;
    } else {
      std::free(bytes_at(std::exchange(to_free_, pointer)));
    }
    return {};
  }

  void export_changes(const siblings& callback) final { for_callback_.export_changes(*this, &callback); }

  void export_changes(handle_record& handle) final {
    if (handle.resources == nullptr) return;
    for (mirror_group& each : mirrors_of(*handle.resources)) each.export_changes(*this, nullptr);
  }

  [[nodiscard]] bool is_being_freed(word block) const final { return block == given_up_; }

  // Its contents are of no use to the hook that frees it.
  word take_over(library_address block) final {
    release(block, 0);
    return address_of(std::malloc(1));
  }

 protected:
  isolated_memory(ledger& call, word space) : library_memory{true, space}, ledger_{call} {}
  ~isolated_memory() = default;

  // With its zero.
  virtual std::size_t text_size(library_address text, std::size_t limit) = 0;
  virtual mirrored_resources& mirrored_part(handle_resources& owner) = 0;
  std::list<mirror_group>& mirrors_of(handle_resources& owner) { return mirrored_part(owner).mirrors; }
  // The same in each instance of the library, for its static data.
  [[nodiscard]] virtual word offset_in_library(library_address source) const = 0;
  // Of a result that has been copied whole.
  virtual void release_result(library_address block) { release(block, 0); }
  virtual library_address place_within(library_address start, std::size_t offset) { return start + offset; }
  // For a sanitizer to look at what the application is about to own.
  virtual void inspect(library_address start, std::size_t size) = 0;
  // Its memory is new, and has no contents yet. Not for constants.
  virtual void prepare_mirror(mirror& /*made*/, const signature& /*giver*/) {}

  void begin_callback() { for_callback_ = {}; }

  // Only once the call has returned, since it may be made again.
  void drop_what_was_freed() {
    ledger_.free_replaced_blocks();
    if (to_free_ != 0) std::free(bytes_at(std::exchange(to_free_, 0)));
    for (const word block : std::exchange(freed_fields_, {}))
      ledger_.resources->free_hook.function != 0 && ledger_.resources->free_hook.handle_parameter() == nullptr
          ? give_to_hook(block)
          : std::free(bytes_at(block));
    if (to_hook_ != 0) give_to_hook(std::exchange(to_hook_, 0));
    for (const used_handle& each : ledger_.handles()) {
      if (given_up_ != 0 && each.record != nullptr && each.record->resources != nullptr)
        mirrors_of(*each.record->resources).remove_if([&](const mirror_group& group) {
          return group.root == given_up_;
        });
    }
  }

  ledger& ledger_;

 private:
  class copies final : public data_store {
   public:
    copies(isolated_memory& memory, mirror_group& group, std::size_t budget, const signature* callback)
        : memory_{memory}, ledger_{memory.ledger_}, group_{group}, budget_{budget}, callback_{callback} {}

    std::size_t text_size(library_address source) override { return memory_.text_size(source, budget_); }

    std::byte* place_for(const field& what, library_address source, std::size_t size) override {
      if (size == words::unknown_length && what.means.length.from == amount::source::computed)
        ledger_.refuse(what, "its length is not known");
      if (size > budget_ || budget_ - size < sizeof(mirror))
        ledger_.bad_result("what it gave is larger than COMPART_MEMORY_LIMIT allows");
      budget_ -= size + sizeof(mirror);
      // While the library may free a block, the application must not hold the hook's.
      const bool is_given = what.means.is_given_away && !what.means.is_transferable;
      std::byte* hooks = is_given && last_ == nullptr ? memory_.block_of_hook(source, size) : nullptr;
      const signature& giver = callback_ != nullptr ? *callback_ : *ledger_.function;
      const std::size_t held = group_.bytes_held;
      last_ = hooks != nullptr ? &group_.place_in(hooks, what, source, size)
                               : &group_.place_for(what, source, size, giver.name);
      if (last_->bytes == nullptr)
        ledger_.bad_result("{} has {} bytes, which is more than can be had", label(what).c_str(), size);
      const bool is_constant = &group_ == &memory_.flat_ && what.means.lasts != lifetime::callers;
      if (group_.bytes_held != held && !is_constant) memory_.prepare_mirror(*last_, giver);
      return last_->bytes;
    }

    void fill(const field& what, std::byte* place, library_address source, std::size_t size) override {
      const shape& means = what.means;
      const bool is_input = flows_in(means.way);
      // What a callback leaves alone of an output goes back as it was.
      const bool is_read = is_input || means.is == kind::record ||
                           (callback_ != nullptr && means.is == kind::buffer && !means.used_length.is_set());
      if (is_input && means.lasts == lifetime::callers) memory_.inspect(source, size);
      is_read ? memory_.read(what, place, source, size) : (void)std::memset(place, 0, size);
      if (is_text(means.is)) {
        place[size - 1] = {};
        memory_.note_taken({taken_data::form::text, what, source, 0, bytes_in(place, size - 1)});
      } else if (is_input) {
        memory_.note_taken({taken_data::form::bytes, what, source, 0, bytes_in(place, size)});
      }
      // The library may have filled in defaults, but its pointers are of no use here.
      if (means.is == kind::record) {
        const field_list& fields = means.layout->fields;
        fields.for_each_pointer([&](const field& each) { store_word(place + each.offset, 0); });
      }
      last_->is_writable =
          flows_out(means.way) && !has_pointers(means) && !(callback_ != nullptr && means.is == kind::record);
      last_->digest = last_->is_writable && is_read ? last_->present_digest() : 0;
    }

   private:
    isolated_memory& memory_;
    ledger& ledger_;
    mirror_group& group_;
    std::size_t budget_;
    const signature* callback_;
    mirror* last_ = nullptr;
  };

  // A "constant" that keeps changing is a static buffer, and gets a copy that changes with it.
  struct constant_source {
    std::vector<word> copies;
    mirror_group lasting;
  };

  // It would count as zero here, and as huge for an application that takes it for a size.
  void require_length_not_negative(const field& what, const siblings& around) const {
    for (const std::uint8_t index : {what.means.length.first, what.means.array_length.first}) {
      const field* length = index < around.fields.count ? &around.fields.items[index] : nullptr;
      if (length == nullptr || length->means.is != kind::buffer || !length->element.is_signed ||
          around.pointer(*length) == 0)
        continue;
      if (static_cast<std::int64_t>(load_integer(bytes_at(around.pointer(*length)), length->element)) < 0)
        ledger_.bad_result("{} has a negative length", label(what).c_str());
    }
  }

  word copy_into(mirror_group& group, std::size_t budget, const field& what, library_address source,
                 const siblings& around, const signature* callback) {
    copies store{*this, group, budget, callback};
    return data_walk{ledger_, store}.take(what, source, around);
  }

  // As the library would have, had it been able to reach the block.
  void give_to_hook(word block) {
    const known_callback hook = ledger_.resources->free_hook;
    const grant* data =
        ledger_.find_grant([](const grant& each) { return each.what->means.is == kind::user_data; });
    word values[most_parameters] = {};
    for (const field& item : hook.type->parameters) {
      if (item.means.is == kind::deallocation) values[item.index] = block;
      if (item.means.is == kind::user_data && data != nullptr) values[item.index] = data->value;
      if (item.means.is == kind::handle) values[item.index] = handle_for_hook(ledger_, hook);
    }
    call_application(*hook.type, hook.function, values);
  }

  // Null unless the pointer is into a copy that the call's handles or an open callback have.
  library_address source_of(word pointer, bool frees, bool counts_end) {
    for (const used_handle& each : ledger_.handles()) {
      if (each.record == nullptr || each.record->resources == nullptr) continue;
      for (mirror_group& group : mirrors_of(*each.record->resources)) {
        if (const library_address source = source_in(group, pointer, frees, counts_end)) return source;
      }
    }
    for (const level* outer = ledger_.frame->outer; outer != nullptr; outer = outer->outer) {
      if (!ledger_.is_in_same_space(ledger_in(outer))) continue;
      library_memory* its = ledger_in(outer)->memory;
      if (const library_address source =
              source_in(static_cast<isolated_memory*>(its)->for_callback_, pointer, frees, counts_end))
        return source;
    }
    return {};
  }

  library_address source_in(mirror_group& group, word pointer, bool frees, bool counts_end) {
    if (mirror* taken = frees && group.is_given ? group.starting_at(pointer) : nullptr;
        taken != nullptr && taken->is_applications) {
      taken->is_applications = false;
      to_free_ = address_of(std::exchange(taken->bytes, nullptr));
      return taken->source;
    }
    if (group.root == pointer && frees) given_up_ = pointer;
    if (group.root == pointer) return group.root_source;
    const mirror* found = group.holding(pointer, counts_end);
    return found != nullptr ? place_within(found->source, pointer - address_of(found->bytes))
                            : library_address{};
  }

  // Null unless the library got the block from an allocator hook, for just this.
  std::byte* block_of_hook(library_address source, std::size_t size) {
    hook_block* block = find_hook_block(hook_key(source));
    if (block == nullptr || block->view != source || block->owner != ledger_.resources || block->size < size)
      return nullptr;
    block->is_shown = true;
    return bytes_at(block->original);
  }

  // Into a group of its own that has no guard pages.
  mirror& copy_flat(const field& what, library_address source, const siblings& around, std::size_t budget) {
    flat_ = {};
    flat_.guards_left = 0;
    return *flat_.holding(flat_.root = copy_into(flat_, budget, what, source, around, nullptr));
  }

  word import_owned(const field& what, library_address source, const siblings& around) {
    if (has_pointers(what.means) || what.means.behind == indirection::array)
      ledger_.refuse(what, "it is the caller's to free, and holds pointers");
    mirror& copy = copy_flat(what, source, around, memory_limit());
    release_result(source);
    // Other pointers of the library's may lead into it.
    if (what.means.is == kind::buffer && !what.means.has_record && !ledger_.result_is_hooks)
      ledger_.add(loan::type::bytes, what, nullptr, address_of(copy.bytes), copy.size).view = source;
    return address_of(copy.unguarded.release());
  }

  word import_constant(const field& what, library_address source, const siblings& around) {
    constexpr std::size_t budget = std::size_t{1} << 20, most_sources = 4'096, most_versions = 8;
    static auto& sources = *new std::map<std::pair<const field*, word>, constant_source>;
    const mirror& copy = copy_flat(what, source, around, budget);
    const bool is_table = has_pointers(what.means) || what.means.behind == indirection::array;
    const std::pair key{&what, offset_in_library(source)};

    word lasting = 0;
    if (const os::locked lock{sole_mutex<lock_rank::constants>()};
        sources.size() < most_sources || sources.contains(key)) {
      constant_source& known = sources[key];
      if (is_table && known.lasting.root == 0) std::swap(known.lasting, flat_);
      if (is_table) return known.lasting.root;
      if (known.copies.size() == most_versions) {
        known.lasting.guards_left = 0;
        std::byte* place = known.lasting.place_for(what, {}, copy.size, "").bytes;
        if (place != nullptr) return address_of(std::memcpy(place, copy.bytes, copy.size));
      }
      lasting = lasting_copy({address_of(copy.bytes), copy.size});
      if (std::find(known.copies.begin(), known.copies.end(), lasting) == known.copies.end())
        known.copies.push_back(lasting);
    } else if (!is_table) {
      lasting = lasting_copy({address_of(copy.bytes), copy.size});
    }
    if (lasting == 0)
      ledger_.bad_result(
          "it has given too many different constants. If {} does not last, describe it as borrowed or owned",
          label(what).c_str());
    return lasting;
  }

  void keep_contents_of_resized(std::list<mirror_group>& groups, mirror_group& made) const {
    for (mirror_group& old : groups) {
      if (given_up_ == 0 || old.root != given_up_) continue;
      std::memcpy(bytes_at(made.root), bytes_at(old.root),
                  std::min(old.holding(old.root)->size, made.holding(made.root)->size));
    }
  }

  mirror_group for_callback_, flat_;
  std::vector<word> freed_fields_;
  word given_up_ = 0;  // a mirror whose original the call frees
  word to_free_ = 0;   // a block of malloc's
  word to_hook_ = 0;   // a block of the application's allocator hook
};

}  // namespace compart::detail
#pragma GCC visibility pop
