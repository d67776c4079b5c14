#pragma once

#include <string_view>

#include <compart/describe/values.hpp>
#include <compart/handles/record.hpp>
#include <compart/marshal/callback_registry.hpp>
#include <compart/violation.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Only a module with such a back end says so, which spares all others the time to compile those branches.
#ifdef COMPART_DETAIL_MAY_ISOLATE
inline constexpr bool may_isolate = true;
#else
inline constexpr bool may_isolate = false;
#endif

enum class placement : std::uint8_t {
  packed,        // nothing is known to lead the library past its end
  before_guard,  // an overrun faults at its first byte
  at_start,      // of room that it may grow into
  stable,        // small, and kept for long
};

// As `hands_over_if` says it.
enum class new_owner : std::int8_t { unchanged = -1, application, library, application_but_for_arrays };

// Something of the library's that the application is about to get.
struct taken_data {
  enum class form : std::uint8_t { bytes, structs, pointer, text };

  form is;
  const field& what;
  library_address start;  // a pointer that the library gave or was given
  std::size_t offset;
  std::string_view content;
  const record* type = nullptr;  // of structs
};

inline std::string_view bytes_in(const void* start, std::size_t size) {
  return {static_cast<const char*>(start), size};
}

// All that the marshaller knows of a back end, for one call. Whatever takes a library's address may find it
// bad, and then does not return; so the marshaller's frames own nothing. A function with a body does what is
// right for a library in the application's address space.
class library_memory {
 public:
  library_memory(const library_memory&) = delete;
  library_memory& operator=(const library_memory&) = delete;

  // An overflow has to fault before it reaches the application's objects.
  const bool guards_outputs;
  // Tells its addresses from another library's. Zero in the application's address space.
  const word address_space;

  // The library reaches nothing of the application's, and the application follows none of its pointers.
  [[nodiscard]] bool is_isolated() const { return may_isolate && address_space != 0; }

  [[nodiscard]] bool can_reach(word pointer, flow way = flow::both) const {
    return !is_isolated() &&
           (!in_safe(pointer) || (way == flow::in && process().access == library_access::read));
  }

  // Finds a hook_block by the library's address for it.
  [[nodiscard]] word hook_key(library_address block) const {
    return block.bits ^ address_space << arch::address_bits;
  }

  // Room for copies. It holds nothing that this library has not seen.
  virtual room lend(std::size_t size, placement where) = 0;
  [[nodiscard]] virtual std::size_t most_to_lend(std::size_t size, flow /*way*/) const { return size; }
  // Null unless the application put the buffer in memory that it shares with the library.
  [[nodiscard]] virtual library_address view_without_copy(address_range /*buffer*/) const { return {}; }

  // The library's own memory.
  virtual void read(const field& what, void* to, library_address from, std::size_t size) = 0;
  virtual void write(const field& what, library_address to, std::string_view content,
                     bool holds_pointers) = 0;
  // Returns where the application finds all that a pointer leads to. `callback` is the one that gets it, or
  // null.
  virtual word import(const field& what, library_address source, const siblings& around,
                      const signature* callback) = 0;
  // For a pointer that came from import, or is opaque.
  virtual library_address hand_back(const field& /*what*/, word pointer) { return {pointer}; }
  // The library gets what the application has written to imported memory: a callback's, or a handle's.
  virtual void export_changes(const siblings& /*callback*/) {}
  virtual void export_changes(handle_record& /*handle*/) {}

  // The handle's memory changes hands. The record may be null.
  virtual void hand_over(handle_record* handle, new_owner owner) = 0;

  // The library's heap. A null result is for lack of memory.
  virtual library_address reallocate(library_address block, std::size_t old_size, std::size_t size) = 0;
  virtual void release(library_address block, std::size_t size) = 0;
  // Returns a block of malloc's in place of one that the library gives up.
  virtual word take_over(library_address block) = 0;
  // Whether the application has passed this call the block, to be freed.
  [[nodiscard]] virtual bool is_being_freed(word /*block*/) const { return false; }
  // Null if allocator hooks may give this library any amount.
  [[nodiscard]] virtual std::atomic<std::size_t>* hook_account() { return nullptr; }

  // Functions. Each is null if there is none.
  virtual library_address stub_for(word callback, const signature& type) = 0;
  virtual const callback_registry::entry* callback_behind(library_address stub) = 0;
  // `is_mixed` says that the application's own functions go with it.
  virtual library_address own_function(const field& what, word function, bool is_mixed) = 0;
  virtual word show_function(const field& what, library_address function) = 0;
  virtual result_words call_application(const signature& type, word function, const word* values) = 0;
  // For one that it was given in a call with no handle.
  [[nodiscard]] virtual bool may_call(const callback_registry::entry& /*callback*/) { return true; }

  // A function of the library's that the application may call, as the target of such a call; zero if it is
  // none.
  virtual word method_target(const field& what, library_address function) {
    return show_function(what, function);
  }
  virtual library_address function_for(word method_target) { return {method_target}; }

  virtual twin_set* make_twins(const field& what) { return what.means.makes_twins(); }

  // Whether the wrapper says where one of its handles may come in place of user data.
  [[nodiscard]] virtual bool separates_user_data() const { return false; }

  // Files. A null one takes back what the parameter gave before.
  virtual library_address lend_file(const field& /*what*/, word file) { return {file}; }
  virtual word file_behind(library_address /*stream*/) { return 0; }
  virtual word lend_descriptor(const field& /*what*/, word descriptor) { return descriptor; }

  // Handles: a record is made, a callback gets it before the call has returned, and the library has reset or
  // ended it.
  virtual void begin_handle(handle_record& /*made*/) {}
  virtual void show_handle_early(handle_record& /*made*/) {}
  virtual void reset_handle(handle_record& /*handle*/) {}
  virtual void forget_handle(handle_record& /*ended*/) {}

  // Each piece of data that crosses, for a back end that repeats the call elsewhere.
  virtual void note_given(library_address /*place*/, std::string_view /*content*/, bool /*holds_pointers*/) {}
  virtual void note_taken(const taken_data& /*data*/) {}

  // Neither returns. The library is at fault, or else the call cannot be made with copies.
  virtual void reject(violation_kind kind, word address, const char* what) = 0;
  virtual void refuse(const char* parameter, const char* reason) = 0;

 protected:
  library_memory(bool guards, word space) : guards_outputs{guards}, address_space{space} {}
  ~library_memory() = default;
};

}  // namespace compart::detail
#pragma GCC visibility pop
