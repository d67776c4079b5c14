// Linked into a plain program with --wrap, this puts its stack and what it allocates in SAFE.

#include <compart/safe.hpp>
#include <compart/safe_stack.hpp>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
extern "C" {
int __real_main(int count, char** words);
void __real_free(void* block);

int __wrap_main(int count, char** words) {
  return compart::run_on_safe_stack([&] { return __real_main(count, words); });
}
void* __wrap_malloc(std::size_t size) { return compart::safe_alloc(size); }
void* __wrap_calloc(std::size_t count, std::size_t size) { return compart::safe_alloc(count * size); }
void __wrap_free(void* block) { compart::is_safe(block) ? compart::safe_free(block) : __real_free(block); }
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
