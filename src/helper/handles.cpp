#include "handles.hpp"

#include <array>

namespace compart::detail::remote {

namespace {

constexpr std::size_t most_tokens = 128;
std::atomic<word> token_offsets[most_tokens], equivalents[most_tokens];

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

word new_number() {
  static std::atomic<word> last;
  return ++last;
}

void remote_handle::end() {
  if (descriptor.own >= 0) syscall(SYS_close, std::exchange(descriptor, {}).own);
  files.clear();
  for (handle_record* each : std::exchange(twins, {})) end_handle(*each);
}

word token_for_function(word offset, word equivalent) {
  for (std::size_t index = 0; offset != 0 && index < most_tokens; ++index) {
    // Each slot goes by the equivalent too, since the library says which function is at which offset.
    const word key = offset << 1 | (equivalent != 0 ? 1 : 0);
    if (word known = 0; !token_offsets[index].compare_exchange_strong(known, key) && known != key) continue;
    if (equivalent == 0) return reinterpret_cast<word>(tokens[index]);
    if (word known = 0; equivalents[index].compare_exchange_strong(known, equivalent) || known == equivalent)
      return equivalent;
  }
  return 0;
}

std::optional<library_function> function_behind_token(word token) {
  for (std::size_t index = 0; index < most_tokens && token_offsets[index] != 0; ++index) {
    if (reinterpret_cast<word>(tokens[index]) == token || equivalents[index] == token)
      return library_function{static_cast<word>(static_cast<std::int64_t>(token_offsets[index].load()) >> 1),
                              equivalents[index] == token};
  }
  return std::nullopt;
}

}  // namespace compart::detail::remote
