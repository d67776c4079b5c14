// Uses every public header, so that it must build both with COMPART_PASS_THROUGH and without.

#include <compart/brotli.hpp>
#include <compart/control.hpp>
#include <compart/expat.hpp>
#include <compart/harden.hpp>
#include <compart/jpeg.hpp>
#include <compart/lzma.hpp>
#include <compart/minizip.hpp>
#include <compart/openssl.hpp>
#include <compart/patchable.hpp>
#include <compart/png.hpp>
#include <compart/safe_new.hpp>
#include <compart/safe_thread.hpp>
#include <compart/stb_image.hpp>
#include <compart/switch_backend.hpp>
#include <compart/webp.hpp>
#include <compart/zero_copy.hpp>
#include <compart/zstd.hpp>
#include <iostream>

#if __cplusplus >= 202002L
#include "../../examples/sqlite/sqlite.hpp"
#endif

COMPART_SETTINGS(.on_violation = "fail");

int doubled(int number);
COMPART_PATCHABLE(doubled, (value), cannot_fail);
int COMPART_BODY(doubled)(int number) { return 2 * number; }

int main() {
  const compart::control_server control;
  compart::on_violation([](const compart::violation& /*found*/) {});
  const compart::safe_access open;
  const compart::shared_scope sharing;
  compart::safe_string text = "one two";
  text.resize(3);
  const compart::zero_copy_vector<unsigned char> bytes(text.begin(), text.end());
  const auto number = compart::make_safe<int>(compart::run_on_safe_stack([] { return doubled(21); }));
  compart::safe_thread{[&] { ++*number; }}.join();
  std::cout << compart::backend_name() << ' ' << *number << ' ' << crc32(0, bytes.data(), 3) << ' '
            << compart::is_safe(number.get()) << ' ' << compart::stats().violations << '\n';
  try {
    const compart::patch replaced = compart::replace<adler32>([](auto /*next*/, auto...) { return 0UL; });
  } catch (const std::system_error& error) {
    std::cout << error.what() << '\n';
  }
}
