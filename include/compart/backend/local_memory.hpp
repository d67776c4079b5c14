#pragma once

#include <compart/fault/unwinding.hpp>
#include <compart/handles/constants.hpp>
#include <compart/heap/application_free.hpp>
#include <compart/marshal/library_data.hpp>
#include COMPART_DETAIL_CALLBACK_STUBS

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Copies lie in SHARED pages that end at a guard page, or in the libraries' heap.
class local_rooms final : public room_owner {
 public:
  // Its bytes are zero.
  room lend(level& frame, std::size_t size, placement where) const {
    if (where == placement::stable) {
      const word block = allocate(size);
      return {bytes_at(block), {block}, size, 0, this, {}};
    }
    address_range* spare = std::find_if(std::begin(frame.spare_pages), std::end(frame.spare_pages),
                                        [](address_range each) { return each.size != 0; });
    const address_range pages =
        size <= reused_size && spare != std::end(frame.spare_pages) ? std::exchange(*spare, {}) : map(size);
    const word start = pages.end() - size;
    return {bytes_at(start), {start}, size, 0, this, pages};
  }

  void take_back(const room& lent) const override {
    if (lent.piece.size == 0) return wipe_and_release(lent.address.bits, lent.size);
    // The thread has no level once it is ending.
    if (level* frame = this_thread().innermost; frame != nullptr && lent.piece.size == reused_size) {
      for (address_range& spare : frame->spare_pages) {
        if (spare.size != 0) continue;
        std::memset(lent.bytes, 0, lent.size);
        spare = lent.piece;
        return;
      }
    }
    os::unmap_guarded(lent.piece);
  }

  static word allocate(std::size_t size) {
    const library_heap::allocation made =
        process().library_blocks->allocate(size, library_heap::natural_alignment, nullptr);
    if (made.address == 0) os::die("out of memory for a copy of {} bytes.", size);
    if (!made.is_zero) std::memset(bytes_at(made.address), 0, size);
    return made.address;
  }

 private:
  // Larger copies go back to the system, which is faster than wiping pages that may never have been touched.
  static constexpr std::size_t reused_size = std::size_t{256} << 10;

  [[gnu::cold, gnu::noinline]] static address_range map(std::size_t size) {
    const address_range pages = os::map_guarded(std::max(size, reused_size));
    os::advise(pages, MADV_DONTDUMP);
    return pages;
  }
};

inline constexpr local_rooms rooms_in_process;

// A library in the application's address space. A pointer of its own is believed if it cannot lead into SAFE.
// The caller is `suspecting` it meanwhile, so that a fault is its violation.
class local_memory final : public library_memory, private data_store {
 public:
  local_memory(ledger& call, address_range code, bool guards)
      : library_memory{guards, 0}, ledger_{call}, code_{code} {
    call.memory = this;
  }

  room lend(std::size_t size, placement where) override {
    return rooms_in_process.lend(*ledger_.frame, size, where);
  }

  void read(const field& what, void* to, library_address from, std::size_t size) override {
    std::memcpy(to, place_for(what, from, size), size);
  }

  void write(const field& what, library_address to, std::string_view content,
             bool /*holds_pointers*/) override {
    std::memcpy(place_for(what, to, content.size()), content.data(), content.size());
  }

  word import(const field& what, library_address source, const siblings& around,
              const signature* /*callback*/) override {
    const shape& means = what.means;
    const bool is_flat = means.behind != indirection::array;
    if (means.lasts == lifetime::callers && is_flat) return import_owned(what, source, around);
    if (loaded_code_registry::entry* code = process().loaded_code->containing(source.bits);
        code != nullptr && is_flat) {
      if (const word copy = outliving(*code, what, source, around); copy != 0) return copy;
    }
    return data_walk{ledger_, *this}.take(what, source, around);
  }

  [[gnu::cold]] void hand_over(handle_record* /*handle*/, new_owner owner) override {
    if (owner == new_owner::library) return;
    if (ledger_.resources != nullptr) ledger_.resources->is_in_use_elsewhere = true;
    let_application_free_library_blocks();
  }

  library_address reallocate(library_address block, std::size_t old_size, std::size_t size) override {
    const word moved = local_rooms::allocate(size);
    if (!block) return {moved};
    std::memcpy(bytes_at(moved), bytes_at(block.bits), std::min(size, old_size));
    release(block, old_size);
    return {moved};
  }

  void release(library_address block, std::size_t size) override { wipe_and_release(block.bits, size); }
  word take_over(library_address block) override { return move_to_malloc(block.bits, 0); }

  library_address stub_for(word callback, const signature& type) override {
    return {process().callbacks->entry_for(callback, type, arch::callback_stub).stub};
  }

  const callback_registry::entry* callback_behind(library_address stub) override {
    return process().callbacks->behind(stub.bits);
  }

  // Such a function runs inside, and needs no stub.
  library_address own_function(const field& /*what*/, word function, bool /*is_mixed*/) override {
    return {code_.contains(function) || keep_code_loaded(function) ? function : 0};
  }

  word show_function(const field& /*what*/, library_address function) override {
    return keep_code_loaded(function.bits) || code_.contains(function.bits) ? function.bits : 0;
  }

  result_words call_application(const signature& type, word function, const word* values) override {
    const result_words result = type.invoke(bytes_at(function), values);
    resume_call(*ledger_.frame);
    return result;
  }

  void reject(violation_kind kind, word address, const char* what) override {
    blame_erased(ledger_.frame, kind, address, "{}", fmt::make_format_args(what));
  }

  void refuse(const char* parameter, const char* reason) override {
    os::die("{} cannot take {} from SAFE: {}. Use a SHARED buffer.", site_of(ledger_.frame).function,
            parameter, reason);
  }

 private:
  [[gnu::noinline]] std::byte* place_for(const field& what, library_address source,
                                         std::size_t size) override {
    if (overlaps_safe({source.bits, size})) [[unlikely]] {
      if (in_safe(source.bits)) ledger_.points_into_safe(what, source.bits);
      ledger_.bad_result("{} has a length that runs from {:#x} into SAFE", label(what).c_str(), source.bits);
    }
    keep_code_loaded(source.bits);
    return bytes_at(source.bits);
  }

  // A copy of a constant in code that may be unloaded, or zero.
  [[gnu::cold]] static word outliving(const loaded_code_registry::entry& code, const field& what,
                                      library_address source, const siblings& around) {
    const shape& means = what.means;
    const bool is_table = means.is == kind::buffer && means.lasts == lifetime::forever && !means.has_record;
    if (code.handed_out || (!is_text(means.is) && !is_table)) return 0;
    const std::size_t size = is_table ? around.size(what, means.length)
                                      : std::strlen(reinterpret_cast<const char*>(source.bits)) + 1;
    return size <= code.end - source.bits ? lasting_copy({source.bits, size}) : 0;
  }

  [[gnu::cold, gnu::noinline]] word import_owned(const field& what, library_address source,
                                                 const siblings& around) {
    const std::size_t size = what.means.is == kind::buffer ? around.size(what, what.means.length) : 1;
    // All of a block moves to malloc, so its length need not be known.
    const bool is_known = size != words::unknown_length;
    is_known ? (void)data_walk{ledger_, *this}.take(what, source, around) : (void)place_for(what, source, 1);
    return move_to_malloc(source.bits, is_known ? size : 0);
  }

  // The application will give it to free(), which knows nothing of the libraries' heap.
  [[gnu::cold, gnu::noinline]] word move_to_malloc(word pointer, std::size_t described) {
    const library_block* block = process().library_blocks->live_block(pointer);
    if (block == nullptr) return pointer;
    const std::size_t size = block->slot.end() - pointer;
    if (described > size) ledger_.bad_result("it gave a block of {} bytes as one of {}", size, described);
    void* moved = std::malloc(size);
    if (moved == nullptr) os::die("out of memory for a result of {} bytes.", size);
    std::memcpy(moved, bytes_at(pointer), size);
    ledger_.frame->counters_of(site_of(ledger_.frame)).bytes_copied.add(size);
    process().library_blocks->release(pointer);
    return address_of(moved);
  }

  ledger& ledger_;
  address_range code_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
