#include "handles.hpp"

namespace compart::detail::remote {
namespace {

struct listing : remote_state {
  handle_pointer handle;
};

constexpr std::size_t most_tokens = 128;
std::atomic<word> token_offsets[most_tokens];

// Each has an address of its own.
template <std::size_t Index>
[[noreturn]] void refuse_call() {
  os::die(
      "the application called function {} of those that a library gave it, but that library runs in a helper "
      "process.",
      Index);
}

template <std::size_t... Index>
constexpr auto make_tokens(std::index_sequence<Index...> /*unused*/) {
  return std::array{&refuse_call<Index>...};
}
constexpr auto tokens = make_tokens(std::make_index_sequence<most_tokens>{});

}  // namespace

void holdings::return_hooked_blocks(lifetime_of_helper& of) {
  for (const auto& [stand_in, each] : std::exchange(hooked, {})) {
    of.hook_bytes -= each.size;
    const hooked_block& returned = each;
    if (free_hook.function == 0 || returned.original == 0) continue;
    free_hook.call([&](kind is) {
      return is == kind::deallocation ? returned.original : is == kind::user_data ? returned.user_data : 0;
    });
  }
}

remote_handle::remote_handle(const record& type, std::shared_ptr<lifetime_of_helper> helper_lifetime)
    : layout{type}, home{std::move(helper_lifetime)} {
  if (!layout.library_owned) return;
  own_address = address_of(std::calloc(std::max<std::size_t>(layout.size, 1), 1));
  if (own_address == 0) os::die("out of memory for a handle.");
}

remote_handle::~remote_handle() {
  if (layout.library_owned) std::free(bytes_at(own_address));
}

handle_pointer remote_handle::at(word address) {
  const handle_record* known = find_handle(address);
  return known != nullptr && known->remote != nullptr ? static_cast<listing*>(known->remote)->handle
                                                      : nullptr;
}

void remote_handle::list(const handle_pointer& made) {
  if (std::exchange(made->is_listed, true)) return;
  handle_record* known = find_handle(made->own_address);
  if (known != nullptr) known->forget();
  if (known == nullptr) known = &add_handle_record(made->own_address);
  known->remote = new listing{
      {[](const remote_state* state) { return static_cast<const listing*>(state)->handle->is_lost(); },
       [](remote_state* state) {
         static_cast<listing*>(state)->handle->is_listed = false;
         delete static_cast<listing*>(state);
       }},
      made};
}

void remote_handle::take_over(const remote_handle& fresh) {
  address = fresh.address.load();
  number = fresh.number;
  home.move_to(fresh.home.latest());
  is_spoilt = false;
}

void remote_handle::end() {
  if (descriptor.own >= 0) syscall(SYS_close, std::exchange(descriptor, {}).own);
  for (grant& each : grants) each.opened.reset();
  if (is_listed) end_handle(find_handle(own_address));
}

word token_for_function(word offset) {
  for (std::size_t index = 0; offset != 0 && index < most_tokens; ++index) {
    if (word known = 0; token_offsets[index].compare_exchange_strong(known, offset) || known == offset)
      return reinterpret_cast<word>(tokens[index]);
  }
  return 0;
}

std::optional<word> function_behind_token(word token) {
  for (std::size_t index = 0; index < most_tokens && token_offsets[index] != 0; ++index) {
    if (reinterpret_cast<word>(tokens[index]) == token) return token_offsets[index].load();
  }
  return std::nullopt;
}

}  // namespace compart::detail::remote
