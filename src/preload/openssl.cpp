#include "openssl.hpp"

#include <compart/run/openssl_hooks.hpp>
#include <compart/start/bind.hpp>
#include <compart/start/sole_thread.hpp>

#include "variables.hpp"

namespace compart::detail {
namespace {

using malloc_hook = decltype(&openssl_malloc);
using set_hooks = int (*)(malloc_hook, decltype(&openssl_realloc), decltype(&openssl_free));
using get_hooks = void (*)(malloc_hook*, void*, void*);

// The program may clear its environment later.
const bool& is_asked_for() {
  static const bool asked = std::getenv(run_variables::safe_openssl) != nullptr;
  return asked;
}

bool allocates_in_safe(malloc_hook allocate, const os::elf_module& openssl) {
  void* sample = allocate(1, "", 0);
  const bool found = is_safe(sample);
  reinterpret_cast<decltype(&openssl_free)>(function_in(openssl, "CRYPTO_free"))(sample, "", 0);
  return found;
}

void install_hooks(const os::elf_module& openssl) {
  malloc_hook current = nullptr;
  reinterpret_cast<get_hooks>(function_in(openssl, "CRYPTO_get_mem_functions"))(&current, nullptr, nullptr);
  const bool is_default = reinterpret_cast<void*>(current) == function_in(openssl, "CRYPTO_malloc");
  if (!is_default && allocates_in_safe(current, openssl)) return;
  try {
    keep_to_one_thread("OpenSSL");
  } catch (const std::system_error& error) {
    os::refuse_to_start("{}", std::string_view{error.what()}.substr(std::strlen("compart: ")));
  }
  if (!is_default || reinterpret_cast<set_hooks>(function_in(openssl, "CRYPTO_set_mem_functions"))(
                         openssl_malloc, openssl_realloc, openssl_free) == 0) {
    os::refuse_to_start(
        "{} was used as it was loaded, so its memory cannot move to SAFE. Leave out --safe openssl.",
        openssl.path());
  }
}

}  // namespace

bool keep_loaded_openssl_in_safe() {
  if (!is_asked_for()) return true;
  for (std::size_t done = 0;; ++done) {
    os::elf_module next{dl_phdr_info{}};
    std::size_t seen = 0;
    os::for_each_module([&](const os::elf_module& module) {
      if (function_in(module, "CRYPTO_get_mem_functions") != nullptr && seen++ == done) next = module;
    });
    if (!next.found()) return done != 0;
    install_hooks(next);
  }
}

}  // namespace compart::detail
