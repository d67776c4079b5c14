#pragma once

#include <compart/marshal/function.hpp>
#include <compart/marshal/kinds.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The call's handle of the type that a hook takes. Zero if it takes none, or the call has none.
[[gnu::cold]] inline word handle_for_hook(ledger& ledger, const known_callback& hook) {
  const field* wanted = hook.handle_parameter();
  for (const used_handle& each : ledger.handles()) {
    if (wanted != nullptr && std::strcmp(each.what->means.layout->name, wanted->means.layout->name) == 0)
      return each.address;
  }
  return 0;
}

// Null unless one starts there, and this call may dispose of it.
[[gnu::cold]] inline hook_block* hook_block_at(ledger& ledger, library_address start) {
  hook_block* found = find_hook_block(ledger.memory->hook_key(start));
  if (found == nullptr || found->view != start) return nullptr;
  bool is_its = !ledger.memory->is_isolated() || found->owner == ledger.resources;
  for (const used_handle& each : ledger.handles())
    is_its |= found->is_from_handles_hook && each.record != nullptr && each.record->resources == found->owner;
  return is_its ? found : nullptr;
}

// A result that the application is to free. If a handle's hook gave the block, that is what it gets.
[[gnu::cold, gnu::noinline]] inline word accept_owned(ledger& ledger, const field& what,
                                                      library_address pointer, const siblings& around,
                                                      const signature* callback) {
  hook_block* block = hook_block_at(ledger, pointer);
  if (block == nullptr || (!block->is_from_handles_hook && ledger.handle_count != 0) ||
      what.means.behind == indirection::array)
    return ledger.memory->import(what, pointer, around, callback);
  const address_range original{block->original, block->size};
  const bool has_stand_in = block->has_stand_in;
  destroy_hook_block(*block);
  ledger.result_is_hooks = true;
  const word copy = ledger.memory->import(what, pointer, around, callback);
  if (!has_stand_in) return copy;
  const std::size_t described = is_text(what.means.is) ? std::strlen(reinterpret_cast<const char*>(copy)) + 1
                                : what.means.is == kind::buffer ? around.size(what, what.means.length)
                                : what.means.is == kind::record ? what.means.layout->size
                                                                : what.element.size;
  const std::size_t size = described == words::unknown_length ? original.size : described;
  if (!what.means.is_uninitialised)
    std::memcpy(original.data(), bytes_at(copy), std::min(size, original.size));
  std::free(bytes_at(copy));
  if (size > original.size)
    ledger.bad_result("it gave a block of {} bytes as one of {}", original.size, size);
  return original.begin;
}

// One call of a library to an allocator hook of the application's. The hook runs as it would, but the library
// gets a stand-in from its own heap for a block that it could not reach.
class hook_call {
 public:
  hook_call(ledger& ledger, const callback_registry::entry& hook, word* values)
      : ledger_{ledger}, memory_{*ledger.memory}, hook_{hook}, values_{values} {}

  void accept_arguments() {
    const siblings around = parameters_of(*hook_.type, values_);
    const field* freed = nullptr;
    hook_.type->parameters.for_each_pointer([&](const field& item) {
      word& value = values_[item.index];
      if (item.means.is == kind::deallocation) {
        freed = &item;
      } else {
        value = accept(ledger_, item, {value}, around, hook_.type);
        if (item.means.is == kind::user_data) user_data_ = value;
      }
    });
    if (freed != nullptr && values_[freed->index] != 0)
      values_[freed->index] = accept_block(*freed, {values_[freed->index]});
  }

  // Returns what the library gets.
  word run() {
    const signature& type = *hook_.type;
    if (type.result.means.is != kind::allocation) return free_block();
    const std::size_t size = parameters_of(type, values_).count(type.result.means.length);
    const std::atomic<std::size_t>* account = memory_.hook_account();
    const std::size_t limit = static_cast<std::size_t>(process().helper_mebibytes) << 20;
    if (account != nullptr && (size > limit || *account + size > limit)) return 0;

    const word block = is_called() ? memory_.call_application(type, hook_.function, values_).first : 0;
    const os::errno_keeper keeper;
    if (block != 0 || !is_called()) return lend_block(block, size).bits;
    if (size == 0 && old_ != nullptr) release_stand_in(forget_old());
    return 0;
  }

 private:
  struct stand_in {
    library_address address;
    std::size_t size;
  };

  // The hooks of one library that calls an isolated one belong to the first one's side.
  [[nodiscard]] bool is_called() const {
    return ledger_.made_by == caller::application || !memory_.is_isolated();
  }

  [[gnu::cold, gnu::noinline]] word accept_block(const field& what, library_address block) {
    old_ = hook_block_at(ledger_, block);
    if (old_ != nullptr && memory_.is_isolated() && old_->user_data != user_data_) old_ = nullptr;
    // What the application was shown, it frees itself or has the library free.
    if (memory_.is_isolated() && old_ != nullptr && old_->is_shown && !memory_.is_being_freed(old_->original))
      ledger_.bad_result("it freed {:#x}, which it had given to the application", block.bits);
    if (old_ != nullptr) return old_->original;
    if (const word original = given_to_free(block)) return original;
    // An application may set only the free hook, and count on the library having used malloc.
    const auto is_allocator = [](const grant& each) {
      return each.what->means.is == kind::callback && each.value != 0 &&
             each.what->means.called->result.means.is == kind::allocation;
    };
    if (memory_.is_isolated() && !ledger_.resources->mixes_allocators &&
        ledger_.find_grant(is_allocator) != nullptr)
      ledger_.bad_result("it freed or resized {:#x}, which is not a live block", block.bits);
    if (!memory_.is_isolated() && in_safe(block.bits)) ledger_.points_into_safe(what, block.bits);
    return is_called() ? memory_.take_over(block) : (memory_.release(block, 0), 0);
  }

  // Zero unless the application told the library to free it, in this call or by handing it over.
  word given_to_free(library_address block) {
    if (ledger_.function == nullptr || !frees_blocks(*hook_.type)) return 0;
    const auto is_it = [&](const field& item) {
      return item.means.is == kind::deallocation && ledger_.values[item.index] == block.bits;
    };
    if (!memory_.is_isolated() && in_safe(block.bits) && ledger_.made_by == caller::application &&
        ledger_.function->parameters.any(is_it))
      return block.bits;
    for (const used_handle& each : ledger_.handles()) {
      for (const kept_argument* kept = each.record != nullptr ? each.record->kept : nullptr; kept != nullptr;
           kept = kept->next) {
        loan& lent = *kept->shared->loans;
        if (!lent.is.handed_over || !lent.shows(block)) continue;
        require_freeing_call(*each.what, lent);
        return lent.take_original(block);
      }
    }
    return 0;
  }

  // Until such a call the application goes on using what it has handed over.
  void require_freeing_call(const field& handle, const loan& lent) const {
    const shape& means = handle.means;
    if (means.part != role::destroys &&
        !(means.frees_handed_over && (means.tests == nullptr || means.tests({ledger_.values, 0}))))
      ledger_.bad_result("it freed a buffer of the application's in a call that frees none");
    // The new copy has another address, so the library takes it for other memory.
    if (const loan* again = find_in(ledger_.loans, [&](const loan& each) {
          return each.what == lent.what && each.original == lent.original;
        }))
      ledger_.refuse(*again->what, "it has been handed over already, and the free hook would get it now");
  }

  stand_in forget_old() {
    if (old_ == nullptr) return {};
    const stand_in had{old_->has_stand_in ? old_->view : library_address{}, old_->size};
    destroy_hook_block(*std::exchange(old_, nullptr));
    return had;
  }

  void release_stand_in(stand_in had) {
    if (had.address) memory_.release(had.address, had.size);
  }

  // Once the hook has freed a block, another thread may be given its address.
  word free_block() {
    const stand_in had = forget_old();
    const word result =
        is_called() ? memory_.call_application(*hook_.type, hook_.function, values_).first : 0;
    const os::errno_keeper keeper;
    release_stand_in(had);
    return result;
  }

  [[gnu::cold, gnu::noinline]] hook_block& record_block(word original, library_address view, std::size_t size,
                                                        bool has_stand_in) {
    hook_block& added = *make_private<hook_block>();
    added.address = memory_.hook_key(added.view = view);
    added.original = original;
    added.user_data = user_data_;
    added.size = size;
    added.has_stand_in = has_stand_in;
    added.is_from_handles_hook = is_handles_hook(*hook_.type);
    added.account = memory_.hook_account();
    if (added.account != nullptr) *added.account += added.cost();
    process().handles->insert(added);
    added.owner = ledger_.resources;
    if (added.owner == nullptr) return added;
    added.may_go_to_free =
        added.is_from_handles_hook && added.owner->mixes_allocators && added.owner->free_hook.function == 0;
    // The block may go to another of the call's handles, and outlive this one.
    for (const used_handle& each : ledger_.handles()) {
      if (added.is_from_handles_hook && each.record != nullptr && each.record->resources != added.owner)
        added.owner->is_in_use_elsewhere = true;
    }
    const os::locked lock{added.owner->mutex()};
    added.owner->hook_blocks.add(added);
    return added;
  }

  // The library gets only its own bytes, and nothing else that the hook's block holds.
  [[gnu::cold, gnu::noinline]] library_address lend_block(word block, std::size_t size) {
    const std::size_t moved_here =
        old_ != nullptr && !old_->has_stand_in && !memory_.is_isolated() ? std::min(size, old_->size) : 0;
    const stand_in had = forget_old();
    if (memory_.can_reach(block)) {
      if (had.address)
        memory_.read(hook_.type->result, bytes_at(block), had.address, std::min(size, had.size));
      release_stand_in(had);
      if (ledger_.resources != nullptr || process().callbacks->has_resizing_hook)
        record_block(block, {block}, size, false);
      return {block};
    }
    // Under the old address meanwhile, so that it is given back even if the library dies.
    hook_block& held = record_block(block, had.address, had.size, static_cast<bool>(had.address));
    const library_address view = memory_.reallocate(had.address, had.size, std::max<std::size_t>(size, 1));
    if (!view) return {};
    if (moved_here != 0)
      memory_.write(hook_.type->result, view, bytes_in(bytes_at(block), moved_here), false);
    hook_block* twin = find_hook_block(memory_.hook_key(view));
    if (memory_.is_isolated() && twin != nullptr && twin != &held && twin->owner == ledger_.resources) {
      if (!ledger_.resources->mixes_allocators)
        ledger_.bad_result("it gave the block {:#x} twice", view.bits);
      // The library has freed it without the hook.
      destroy_unreturned(*twin);
    }
    destroy_hook_block(held);
    return record_block(block, view, size, true).view;
  }

  ledger& ledger_;
  library_memory& memory_;
  const callback_registry::entry& hook_;
  word* values_;
  word user_data_ = 0;
  hook_block* old_ = nullptr;  // the one that is freed or resized
};

}  // namespace compart::detail
#pragma GCC visibility pop
