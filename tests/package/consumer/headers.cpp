#include <compart/zlib.hpp>
#include <compart/zstd.hpp>
#include <cstdio>
#include <stdexcept>

// The libraries' own headers may follow, and ask for more.
#define ZSTD_STATIC_LINKING_ONLY
#include <zlib.h>
#include <zstd.h>

int main() {
  // Exceptions must still be libgcc's business, although libunwind is linked.
  Dl_info unwinder{};
  dladdr(dlsym(RTLD_DEFAULT, "_Unwind_RaiseException"), &unwinder);
  try {
    throw std::runtime_error{unwinder.dli_fname};
  } catch (const std::exception& error) {
    std::printf("%s %d\n", error.what(), ZSTD_decompressBound(nullptr, 0) == 0 ? 1 : 0);
  }
  (void)std::fflush(stdout);
  return static_cast<int>(crc32(0, reinterpret_cast<const Bytef*>(8), 1));
}
