// Usage: pried WAY FOLDER
// Has a key in SAFE, and prints what the prying library returns when it is reached in that way. Built with
// IMPORTS it is linked to the library, and with NAMES_LIBRARY it gates it too.

#include <dlfcn.h>

#include <compart/safe.hpp>
#include <compart/safe_stack.hpp>
#include <compart/wrap.hpp>
#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <thread>

#ifdef NAMES_LIBRARY
COMPART_LIBRARY(prying, "libprying.so.1");
#endif

using prying_function = int(std::uintptr_t);
extern "C" {
prying_function pry, pry_indirect, pry_versioned, pry_first_version, pry_in_thread;
int pry_argument(int unused, const char* text);
int pry_with(int (*callback)());
int pry_after_error(void (*callback)(), std::uintptr_t before);
void pry_raise();
int pry_rescuing(void (*callback)(), int times);
void pry_raise_unseen();
}
asm(".symver pry_first_version,pry_versioned@PRYING_1");

namespace {

const volatile char* key;

std::uintptr_t before_key() { return reinterpret_cast<std::uintptr_t>(key) - 1; }

int call(void* function) {
  return function != nullptr ? reinterpret_cast<prying_function*>(function)(before_key()) : -1;
}

#ifdef IMPORTS
prying_function* volatile in_data = pry;

int key_with_access() {
  const compart::safe_access open;
  return *key;
}

void raise_with_access() {
  const compart::safe_access open;
  pry_raise();
}

int after_error_in_thread() {
  std::thread{[] { pry_after_error(raise_with_access, reinterpret_cast<std::uintptr_t>("") - 1); }}.join();
  return pry_with(key_with_access);
}

int recurse() {
  static int depth;
  return ++depth < 2'000 ? pry_with(recurse) : depth;
}
#endif

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const compart::safe_vector<char> secret(32, 42);
  key = secret.data();
  const std::string folder = argv[2], library = folder + "/libprying.so.1";
  const auto in_plugin = [&](const char* file, int flags, const char* function = "through_plugin") {
    return call(dlsym(dlopen((folder + file).c_str(), flags), function));
  };
  const std::map<std::string, std::function<int()>> ways{
#ifdef IMPORTS
      {"import", [] { return pry(before_key()); }},
      {"pointer", [] { return in_data(before_key()); }},
      {"ifunc", [] { return pry_indirect(before_key()); }},
      {"old_version", [] { return pry_first_version(before_key()); }},
      {"new_version", [] { return pry_versioned(before_key()); }},
      {"default", [] { return call(dlsym(RTLD_DEFAULT, "pry")); }},
      {"next", [] { return call(dlsym(RTLD_NEXT, "pry")); }},
      {"thread", [] { return pry_in_thread(before_key()); }},
      {"argument", [&] { return pry_argument(0, secret.data()); }},
      {"callback", [] { return pry_with([] { return int{*key}; }); }},
      {"callback_with_access", [] { return pry_with(key_with_access); }},
      {"after_access", [] { return pry_with([] { return key_with_access(), int{*key}; }); }},
      {"jump_from_access", [] { return pry_after_error(raise_with_access, before_key()); }},
      {"jump_from_access_in_thread", after_error_in_thread},
      {"unseen_jumps", [] { return pry_rescuing([] { pry_raise_unseen(); }, 30'000); }},
      {"recursion", recurse},
      {"call_in_access",
       [] {
         return pry_with([] {
           const compart::safe_access open;
           return pry(before_key());
         });
       }},
      {"safe_stack",
       [] {
         return compart::run_on_safe_stack([] {
           const volatile char local = 42;
           return pry(reinterpret_cast<std::uintptr_t>(&local) - 1);
         });
       }},
#endif
      {"handle", [&] { return call(dlsym(dlopen(library.c_str(), RTLD_LAZY), "pry")); }},
      {"ifunc_by_handle", [&] { return call(dlsym(dlopen(library.c_str(), RTLD_LAZY), "pry_indirect")); }},
      {"dlvsym",
       [&] { return call(dlvsym(dlopen(library.c_str(), RTLD_LAZY), "pry_versioned", "PRYING_1")); }},
      {"plugin", [&] { return in_plugin("/libprying_plugin.so", RTLD_NOW); }},
      {"deepbind", [&] { return in_plugin("/libprying_plugin.so", RTLD_LAZY | RTLD_DEEPBIND); }},
      {"constructor", [&] { return in_plugin("/libprying_plugin.so", RTLD_NOW, "through_kept_address"); }},
      {"wheel", [&] { return in_plugin("/libprying-0123abcd.so.1", RTLD_NOW, "pry"); }},
      {"dlmopen", [&] {
         return call(dlsym(dlmopen(LM_ID_NEWLM, (folder + "/libprying_plugin.so").c_str(), RTLD_NOW),
                           "through_plugin"));
       }}};
  std::printf("%d\n", ways.at(argv[1])());
}
