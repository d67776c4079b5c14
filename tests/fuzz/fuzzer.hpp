#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string_view>

// Each fuzzer defines this. Anything that it throws is a finding.
void fuzz(std::string_view input);

inline void require(bool holds, const char* promise) {
  if (holds) return;
  (void)std::fprintf(stderr, "This does not hold: %s\n", promise);
  std::abort();
}

// False if the parser refuses its input, which it may do only with std::runtime_error. tests/fuzz/run forbids
// that for the seeds, since one that is refused leads nowhere.
bool accepts(auto parse) try {
  parse();
  return true;
} catch (const std::runtime_error&) {
  static const bool is_seed = std::getenv("COMPART_TEST_NO_REFUSALS") != nullptr;
  if (is_seed) throw;
  return false;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
