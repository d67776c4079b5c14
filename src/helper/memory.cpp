#include "memory.hpp"

#include <compart/backend/local_callback.hpp>

#include "program.hpp"

namespace compart::detail::remote {

namespace {

// The library knows the handle's descriptor by another number, which is the first in the text.
word with_own_descriptor(remote_handle& handle, word copy) {
  constexpr const char* digits = "0123456789";
  const std::string_view text = from_word<const char*>(copy);
  const std::size_t begin = text.find_first_of(digits),
                    end = std::min(text.find_first_not_of(digits, begin), text.size());
  if (begin == std::string_view::npos ||
      text.substr(begin, end - begin) != std::to_string(handle.descriptor.in_helper))
    return copy;
  const std::string wanted =
      fmt::format("{}{}{}", text.substr(0, begin), handle.descriptor.own, text.substr(end));
  // The application may still hold the last one.
  if (handle.renumbered_text != wanted) handle.renumbered_text = wanted;
  return address_of(handle.renumbered_text.c_str());
}

}  // namespace

helper_memory::helper_memory(ledger& call, const program& code, std::shared_ptr<helper> other)
    : isolated_memory{call, other->number},
      conversation{std::move(other), process().helper_milliseconds * os::millisecond},
      program_{code} {
  wait_.is_for_application = true;
}

room helper_memory::lend(std::size_t size, placement where) { return take_room(size, where); }

std::size_t helper_memory::most_to_lend(std::size_t size, flow way) const {
  const std::size_t capacity = peer->rooms().capacity();
  // More than can exist: the library is expected to refuse the length, or to write only a little.
  if (size > process().safe.size) return flows_in(way) ? 0 : capacity / 16;
  // It may write only a little to an output that a limit leaves no room for, too.
  return !flows_in(way) && size > capacity / 2 ? std::bit_floor(capacity / 4) : size;
}

library_address helper_memory::view_without_copy(address_range buffer) const {
  return {peer->view_of_zero_copy(buffer.begin, buffer.size)};
}

void helper_memory::read(const field& /*what*/, void* to, library_address from, std::size_t size) {
  read(to, from.bits, size);
}

void helper_memory::write(const field& /*what*/, library_address to, std::string_view content,
                          bool /*holds_pointers*/) {
  conversation::write(to.bits, content);
}

std::size_t helper_memory::text_size(library_address text, std::size_t limit) {
  return conversation::text_size(text.bits, limit);
}

word helper_memory::import(const field& what, library_address source, const siblings& around,
                           const signature* callback) try {
  const word copy = isolated_memory::import(what, source, around, callback);
  remote_handle* handle = what.means.names_descriptor && is_text(what.means.is)
                              ? remote_part_of(ledger_.subject_record())
                              : nullptr;
  return handle != nullptr && handle->descriptor.own >= 0 ? with_own_descriptor(*handle, copy) : copy;
} catch (const breach& found) {
  // Only by its fault, since the helper may have memory of its own at the same address.
  if (found.kind != violation_kind::safe_access) throw;
  ledger_.points_into_safe(what, found.address);
}

library_address helper_memory::reallocate(library_address block, std::size_t /*old_size*/, std::size_t size) {
  if (const library_address spare = !block ? peer->spares.take(size) : library_address{}) return spare;
  const word moved = ask_for(wire::service::reallocate, block.bits, size);
  if (moved == 0 && !block)
    throw breach{violation_kind::crash, "its helper has reached COMPART_MEMORY_LIMIT"};
  return {moved};
}

void helper_memory::release(library_address block, std::size_t size) {
  // A sanitizer has to see each block end, and variants have to find the same in a new one.
  if (!peer->is_variant() && peer->lifetime->checked == nullptr) block = peer->spares.keep(block, size);
  if (block) ask_for(wire::service::release, block.bits);
}

remote_resources& helper_memory::remote_part(handle_resources& owner) {
  if (owner.state == nullptr) owner.state = new remote_resources{peer->lifetime};
  return static_cast<remote_resources&>(*owner.state);
}

std::atomic<std::size_t>* helper_memory::hook_account() {
  remote_part(*ledger_.resources);
  return &peer->lifetime->hook_bytes;
}

library_address helper_memory::stub_for(word callback, const signature& type) {
  callback_registry& registry = *process().callbacks;
  const auto index =
      static_cast<std::size_t>(&registry.entry_for(callback, type, arch::callback_stub) - registry.entries);
  return {peer->stubs + index * arch::callback_stub_size};
}

const callback_registry::entry* helper_memory::callback_behind(library_address stub) {
  const std::size_t index = (stub.bits - peer->stubs) / arch::callback_stub_size;
  return index < process().callbacks->count ? &process().callbacks->entries[index] : nullptr;
}

library_address helper_memory::own_function(const field& what, word function, bool is_mixed) {
  // Beside the application's own functions, the library's would be given pointers that it cannot follow.
  if (const std::optional<library_function> known = function_behind_token(function))
    return {is_mixed && known->has_equivalent ? 0 : peer->library_base + known->offset};
  if (!program_.own_code.contains(function)) return {};
  if (!program_.runs_own_file) ledger_.refuse(what, "it is a function of another build of the library");
  return {peer->library_base + (function - os::module_containing(bytes_at(function)).base())};
}

word helper_memory::show_function(const field& what, library_address function) {
  const word token = token_for_function(offset_in_library(function),
                                        what.means.equivalent != nullptr ? what.means.equivalent() : 0);
  if (token == 0) bad_result("it has given too many different functions");
  return token;
}

// The low bit tells it from a symbol.
word helper_memory::method_target(const field& what, library_address function) {
  show_function(what, function);
  return offset_in_library(function) << 1 | 1;
}

result_words helper_memory::call_application(const signature& type, word function, const word* values) {
  result_words result{};
  {
    const handlers_allowed in_application;
    result = type.invoke(bytes_at(function), values);
  }
  resume_call(*ledger_.frame);
  forget_reads();
  if (peer->is_over()) throw peer->cause_of_death(false);
  return result;
}

bool helper_memory::may_call(const callback_registry::entry& callback) {
  const os::locked lock{peer->lines_mutex};
  return std::ranges::any_of(peer->loose_callbacks, [&](const auto& each) {
    return each.second == callback.function && each.first->means.called == callback.type;
  });
}

void helper_memory::begin_handle(handle_record& made) {
  made.state = new remote_handle{peer->lifetime};
  remote_part(*made.resources);
}

library_address helper_memory::open_stream(int number) {
  return {ask_for(wire::service::open_stream, static_cast<word>(number))};
}

void helper_memory::close_stream(library_address stream) {
  ask_for(wire::service::close_stream, stream.bits);
}

void helper_memory::reject(violation_kind kind, word address, const char* what) {
  throw breach{kind, what, address};
}

void helper_memory::refuse(const char* parameter, const char* reason) {
  throw unsupported{fmt::format("{} cannot be passed, since {}", parameter, reason)};
}

}  // namespace compart::detail::remote
