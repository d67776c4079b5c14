#pragma once

// For a patch file: a shared object whose functions take the place of a library's. docs/repairing.md explains
// it.

#include <compart/args/patch_format.hpp>
#include <compart/wrap.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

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

template <class... Versions>
consteval patch_note versions_note(std::string_view library, const Versions&... versions) {
  static_assert(sizeof...(versions) != 0 && (sizeof versions + ... + 0) < sizeof(patch_claim::text),
                "compart: name at least one version, in at most 250 characters");
  patch_note note{patch_claim::type::versions, library};
  ((append(note.claim.text, note.claim.text[0] != '\0' ? "," : ""), append(note.claim.text, versions)), ...);
  return note;
}

template <auto Function, auto& Body,
          class Type = typename c_function<std::remove_pointer_t<decltype(Function)>>::type>
struct patch_entry;

template <auto Function, auto& Body, class Result, class... Parameters>
struct patch_entry<Function, Body, Result(Parameters...)> {
  using pointer = Result (*)(Parameters...);
  static_assert(
      requires { wrapper_of<Function>::function; },
      "compart: this function is not wrapped. Include its wrapper");
  static_assert(!takes_format(wrapper_of<Function>::function->type),
                "compart: a function with printf arguments cannot be patched");
  static_assert(std::is_invocable_r_v<Result, decltype(Body), pointer, Parameters...>,
                "compart: a patch takes (auto next, the function's parameters...) and returns its result");

  template <patch_link<pointer>* Link>
  static Result run(Parameters... values) {
    if (__atomic_load_n(&compart_own_patch_services.retired, __ATOMIC_ACQUIRE)) [[unlikely]]
      return __atomic_load_n(&Link->instead, __ATOMIC_ACQUIRE)(values...);
    return Body(__atomic_load_n(&Link->next, __ATOMIC_ACQUIRE), values...);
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

/// Runs `body(next, arguments...)` in place of a library's function, inside the compartment.
#define COMPART_PATCH(function, ...) COMPART_DETAIL_PATCH(function, __VA_ARGS__)

/// Limits the file to these versions of the library: COMPART_PATCH_VERSIONS(zlib, "1.2.11", "1.2.12");
#define COMPART_PATCH_VERSIONS(library, ...)                                           \
  COMPART_DETAIL_PATCH_NOTE compart_patch_versions = ::compart::detail::versions_note( \
      ::compart::words::library_##library::compart_library.name, __VA_ARGS__)

#define COMPART_DETAIL_PATCH_NOTE                                \
  [[gnu::used, gnu::retain, gnu::section(".note.compart.patch"), \
    gnu::aligned(4)]] static constexpr ::compart::detail::patch_note

#define COMPART_DETAIL_PATCH(name, ...)                                                                 \
  namespace {                                                                                           \
  auto compart_body_##name = __VA_ARGS__;                                                               \
  }                                                                                                     \
  using compart_entry_##name = ::compart::detail::patch_entry<&::name, compart_body_##name>;            \
  extern "C" {                                                                                          \
  [[gnu::used,                                                                                          \
    gnu::visibility("default")]] constinit ::compart::detail::patch_link<compart_entry_##name::pointer> \
      compart_patch_##name{compart_entry_##name::run<&compart_patch_##name>, nullptr, nullptr};         \
  }                                                                                                     \
  COMPART_DETAIL_PATCH_NOTE compart_note_##name =                                                       \
      ::compart::detail::function_note(*::compart::detail::wrapper_of<&::name>::function)
