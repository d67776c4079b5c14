#pragma once

#include <compart/safe.hpp>

// For CRYPTO_set_mem_functions. They need none of OpenSSL's headers, so a preload library can have them.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline void* openssl_malloc(std::size_t size, const char* /*file*/, int /*line*/) noexcept {
  return size != 0 ? compart_safe_alloc(size) : nullptr;
}

inline void openssl_free(void* block, const char* /*file*/, int /*line*/) noexcept { safe_free(block); }

inline void* openssl_realloc(void* block, std::size_t size, const char* file, int line) noexcept {
  void* moved = openssl_malloc(size, file, line);
  if (moved == nullptr && size != 0) return nullptr;
  if (moved != nullptr && block != nullptr) std::memcpy(moved, block, within_block(address_of(block), size));
  safe_free(block);
  return moved;
}

}  // namespace compart::detail
#pragma GCC visibility pop
