// The only file of its program that includes the wrapper, and it does so after the library's own header.

#include <dlfcn.h>
#include <zlib.h>

#include <cstdio>
#include <cstdlib>

#include "other_callers.hpp"
// clang-format off
#include <compart/zlib.hpp>
// clang-format on
#include "support/child.hpp"

namespace {

const auto* const sample = reinterpret_cast<const Bytef*>("123456789");
constexpr uLong sample_checksum = 0xCBF43926;

void call_late(const char* when) {
  const compart::safe_vector<Bytef> safe{sample, sample + 9};
  EXPECT(crc32(0, safe.data(), 9) == sample_checksum);
  std::puts(when);
}

const struct calls_when_destroyed {
  ~calls_when_destroyed() { call_late("static destructor"); }
} last;

template <class Function>
Function* find(const char* module, const char* name) {
  void* found = dlsym(dlopen(module, RTLD_LAZY | RTLD_LOCAL), name);
  EXPECT(found != nullptr);
  return reinterpret_cast<Function*>(found);
}

}  // namespace

int main(int argc, char** argv) {
  EXPECT(argc == 3 && std::atexit([] { call_late("at exit"); }) == 0);
  EXPECT(checksum_in_library_constructor == sample_checksum);

  const auto marking = compart::replace<crc32>([](auto, uLong, const Bytef*, uInt) { return 77UL; });
  auto* volatile by_address = &crc32;
  EXPECT(by_address(0, sample, 9) == 77);
  EXPECT(checksum_in_c() == 77);
  EXPECT(checksum_in_earlier_code() == 77);
  EXPECT(checksummer{}.crc32() == 77);
  EXPECT(checksum_in_linked_library() == 77);
  EXPECT(find<uLong()>(argv[1], "checksum_in_c")() == 77);
  EXPECT(find<uLong()>(argv[2], "plugin_checksum")() == 77);

  // The C file is built with 64-bit offsets, where gzopen is a macro for gzopen64.
  const auto opening =
      compart::replace<gzopen64>([](auto, const char*, const char*) { return reinterpret_cast<gzFile>(8); });
  EXPECT(open_in_c() == reinterpret_cast<gzFile>(8));

  void* from_plugin = find<void*()>(argv[2], "plugin_allocate")();
  EXPECT(compart::is_safe(from_plugin));
  compart::safe_free(from_plugin);
  std::puts("main");
}
