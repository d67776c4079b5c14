#pragma once

// For a patch file: a shared object whose functions take the place of a library's. docs/repairing.md explains
// it.

#include <compart/platform/check.hpp>

#ifdef COMPART_DETAIL_PROTECTS
#include <compart/arch/x86_64/keeping_call.hpp>
#include <compart/arch/x86_64/registers.hpp>
#include <compart/describe/patch_format.hpp>
#include <compart/wrap.hpp>

// A process from an earlier release leaves it null.
extern "C" {
[[gnu::weak, gnu::used, gnu::visibility("protected")]] constinit void* compart_patch_call_counts = nullptr;
}

#pragma GCC visibility push(hidden)
namespace compart::detail {

[[gnu::always_inline]] inline void count_call() {
  if (compart_patch_call_counts != nullptr) static_cast<call_counts*>(compart_patch_call_counts)->add_call();
}

template <auto& Body>
std::uint64_t count_and_run_hook(void* cpu, const void* site) noexcept {
  count_call();
  return run_hook<Body>(cpu, site);
}

struct patch_note {
  Elf64_Nhdr header{sizeof patch_note_owner, sizeof(patch_claim), patch_format};
  char owner[16] = {};
  patch_claim claim{};

  constexpr patch_note(patch_claim::type of, std::string_view library) {
    append(owner, patch_note_owner);
    claim.of = of;
    append(claim.library, library);
  }
};

consteval patch_note function_note(const wrapped_function& function) {
  patch_note note{patch_claim::type::function, function.site.library};
  append(note.claim.function, function.site.function);
  spell_signature(note.claim.text, function.type);
  return note;
}

template <class... Items>
consteval patch_note list_note(patch_claim::type of, std::string_view library, const Items&... items) {
  static_assert(sizeof...(items) != 0 && (sizeof items + ... + 0) < sizeof(patch_claim::text),
                "compart: give at least one name, and at most 250 characters in all");
  patch_note note{of, library};
  ((append(note.claim.text, note.claim.text[0] != '\0' ? "," : ""), append(note.claim.text, items)), ...);
  return note;
}

consteval patch_note hook_note(std::uint64_t address) {
  patch_note note{patch_claim::type::hook, program_name};
  note.header.n_type = code_patch_format;
  append_number(note.claim.text, address);
  return note;
}

template <auto Function>
consteval bool can_be_patched() {
  static_assert(
      requires { wrapper_of<Function>::function; },
      "compart: this function is not wrapped. Include its wrapper, or use COMPART_PATCH_IMPORT or "
      "COMPART_PATCH_SYMBOL");
  static_assert(!takes_format(wrapper_of<Function>::function->type),
                "compart: a function with printf arguments cannot be patched");
  return true;
}

template <auto& Body, class Type, bool IsSymbol>
struct patch_entry;

template <auto& Body, class Result, class... Parameters, bool IsSymbol>
struct patch_entry<Body, Result(Parameters...), IsSymbol> {
  using pointer = Result (*)(Parameters...);
  // A patch_link, whose entry may be assembly.
  struct link {
    std::conditional_t<IsSymbol, void (*)(), pointer> entry;
    pointer next, instead;
  };
  static_assert(sizeof(link) == sizeof(patch_link<pointer>));
  static_assert(std::is_invocable_r_v<Result, decltype(Body), pointer, Parameters...>,
                "compart: a patch takes (auto next, the function's parameters...) and returns its result");

  template <link* Link>
  static Result run(Parameters... values) {
    if (__atomic_load_n(&compart_own_patch_services.retired, __ATOMIC_ACQUIRE)) [[unlikely]]
      return __atomic_load_n(&Link->instead, __ATOMIC_ACQUIRE)(std::forward<Parameters>(values)...);
    count_call();
    return Body(__atomic_load_n(&Link->next, __ATOMIC_ACQUIRE), std::forward<Parameters>(values)...);
  }

  template <link* Link>
  static consteval auto entry() {
    if constexpr (IsSymbol) {
      return arch::call_keeping_registers<&run<Link>, Result(Parameters...)>;
    } else {
      return run<Link>;
    }
  }
};

}  // namespace compart::detail
#pragma GCC visibility pop

extern "C" {
[[gnu::weak]] constinit compart::detail::patch_services compart_own_patch_services{};
[[gnu::weak, gnu::used,
  gnu::visibility("default")]] constinit compart::detail::patch_services* compart_patch_services =
    &compart_own_patch_services;
}

// The process finds each by its mangled name.
template <std::uint64_t Address>
[[gnu::visibility("default")]] compart::detail::hook_entry compart_patch_at = nullptr;

/// Runs `body(next, arguments...)` in place of a library's function, inside the compartment.
#define COMPART_PATCH(function, ...) COMPART_DETAIL_PATCH(function, __VA_ARGS__)

/// The same for a function with no wrapper that the program or its libraries import. It runs with no lock.
#define COMPART_PATCH_IMPORT(function, ...) COMPART_DETAIL_PATCH_UNWRAPPED(imported, function, __VA_ARGS__)

/// The same for a function in the program's symbol table. Declare it, and name the build.
#define COMPART_PATCH_SYMBOL(function, ...) COMPART_DETAIL_PATCH_UNWRAPPED(symbol, function, __VA_ARGS__)

/// Runs `body(compart::registers&)` before the instruction at this address of a program's or a library's
/// file.
#define COMPART_PATCH_AT(address, ...) \
  COMPART_DETAIL_PATCH_AT(BOOST_PP_CAT(compart_hook_, __COUNTER__), address, __VA_ARGS__)

/// The builds that the file is for, as compart status or readelf -n shows them.
#define COMPART_PATCH_BUILD_ID(...)                                                 \
  COMPART_DETAIL_PATCH_NOTE compart_patch_build_ids = ::compart::detail::list_note( \
      ::compart::detail::patch_claim::type::build_ids, ::compart::detail::program_name, __VA_ARGS__)

/// Limits the file to these versions of the library: COMPART_PATCH_VERSIONS(zlib, "1.2.11", "1.2.12");
#define COMPART_PATCH_VERSIONS(library, ...)                                       \
  COMPART_DETAIL_PATCH_NOTE compart_patch_versions =                               \
      ::compart::detail::list_note(::compart::detail::patch_claim::type::versions, \
                                   ::compart::words::library_##library::compart_library.name, __VA_ARGS__)

#define COMPART_DETAIL_PATCH_NOTE                                \
  [[gnu::used, gnu::retain, gnu::section(".note.compart.patch"), \
    gnu::aligned(4)]] static constexpr ::compart::detail::patch_note

#define COMPART_DETAIL_PATCH_AT(name, address, ...)                                                  \
  namespace {                                                                                        \
  auto name = __VA_ARGS__;                                                                           \
  }                                                                                                  \
  static_assert(std::is_invocable_v<decltype(name), ::compart::registers&>,                          \
                "compart: a patch at an address takes (compart::registers& cpu)");                   \
  template <>                                                                                        \
  [[gnu::used,                                                                                       \
    gnu::visibility("default")]] constinit ::compart::detail::hook_entry compart_patch_at<address> = \
      ::compart::detail::count_and_run_hook<name>;                                                   \
  COMPART_DETAIL_PATCH_NOTE BOOST_PP_CAT(name, _note) = ::compart::detail::hook_note(address)

#define COMPART_DETAIL_PATCH(name, ...)                        \
  static_assert(::compart::detail::can_be_patched<&::name>()); \
  COMPART_DETAIL_PATCH_LINK(name, false, __VA_ARGS__)          \
  COMPART_DETAIL_PATCH_NOTE compart_note_##name =              \
      ::compart::detail::function_note(*::compart::detail::wrapper_of<&::name>::function)

// clang-format off
#define COMPART_DETAIL_PATCH_UNWRAPPED(kind, name, ...)                                       \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wignored-attributes\"")   \
  static_assert(!::compart::detail::c_function<decltype(::name)>::is_variadic,                \
                "compart: a function with variable arguments cannot be patched");             \
  COMPART_DETAIL_PATCH_LINK(name, ::compart::detail::patch_claim::type::kind ==               \
                                  ::compart::detail::patch_claim::type::symbol, __VA_ARGS__)  \
  _Pragma("GCC diagnostic pop")                                                               \
  COMPART_DETAIL_PATCH_NOTE compart_note_##name = ::compart::detail::list_note(               \
      ::compart::detail::patch_claim::type::kind, ::compart::detail::program_name, #name)
// clang-format on

#define COMPART_DETAIL_PATCH_LINK(name, is_symbol, ...)                                                   \
  namespace {                                                                                             \
  auto compart_body_##name = __VA_ARGS__;                                                                 \
  }                                                                                                       \
  using compart_entry_##name = ::compart::detail::patch_entry<                                            \
      compart_body_##name, ::compart::detail::c_function<std::remove_pointer_t<decltype(&::name)>>::type, \
      (is_symbol)>;                                                                                       \
  extern "C" {                                                                                            \
  [[gnu::used, gnu::visibility("default")]] constinit compart_entry_##name::link compart_patch_##name{    \
      compart_entry_##name::entry<&compart_patch_##name>(), nullptr, nullptr};                            \
  }

#else
// The file then describes no patch, and every process refuses it.
#include <compart/wrap.hpp>

#define COMPART_PATCH(...) COMPART_DETAIL_NOTHING
#define COMPART_PATCH_IMPORT(...) COMPART_DETAIL_NOTHING
#define COMPART_PATCH_SYMBOL(...) COMPART_DETAIL_NOTHING
#define COMPART_PATCH_AT(...) COMPART_DETAIL_NOTHING
#define COMPART_PATCH_BUILD_ID(...) COMPART_DETAIL_NOTHING
#define COMPART_PATCH_VERSIONS(...) COMPART_DETAIL_NOTHING
#endif
