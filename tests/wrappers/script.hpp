#pragma once

// A seeded script runs twice: on the plain library with everything SHARED, and through the gate with each
// argument in SAFE or SHARED at random. The two transcripts must be the same.

#include <fmt/format.h>

#include <cstring>
#include <random>
#include <span>

#include "support/plain.hpp"
#include "support/sample_text.hpp"
#include "support/test.hpp"

namespace support {

class script {
 public:
  script(unsigned seed, bool through_gate) : wrapped{through_gate}, choices_{seed}, placement_{~seed} {}
  script(const script&) = delete;
  script& operator=(const script&) = delete;
  ~script() {
    for (void* block : blocks_) compart::is_safe(block) ? compart::safe_free(block) : std::free(block);
  }

  const bool wrapped;
  std::vector<std::string> transcript;

  std::size_t below(std::size_t limit) { return choices_() % limit; }
  int between(int low, int high) {
    return low + static_cast<int>(below(static_cast<std::size_t>(high - low) + 1));
  }
  bool one_in(std::size_t odds) { return below(odds) == 0; }
  // Small sizes are as likely as large ones.
  std::size_t size_up_to(unsigned bits) { return below(std::size_t{1} << below(bits + 1)); }

  bytes data(unsigned size_bits) {
    const std::size_t size = size_up_to(size_bits);
    bytes content = sample_text(size, static_cast<unsigned>(below(1'000)));
    if (one_in(4))
      std::generate(content.begin(), content.end(), [&] { return static_cast<unsigned char>(below(256)); });
    return content;
  }

  void maybe_corrupt(bytes& stream) {
    if (stream.empty() || !one_in(3)) return;
    if (one_in(3)) return stream.resize(below(stream.size()));
    for (int flips = between(1, 3); flips != 0; --flips) {
      const std::size_t place = below(stream.size());
      stream[place] ^= static_cast<unsigned char>(1U << below(8));
    }
  }

  // Memory that lasts as long as the script.
  void* raw(std::size_t size) {
    blocks_.push_back(wrapped && placement_() % 2 == 0 ? compart::safe_alloc(size) : std::malloc(size + 1));
    return std::memset(blocks_.back(), 0xEE, size);
  }
  template <class T>
  T* place(const T& value) {
    return new (raw(sizeof(T))) T(value);
  }
  unsigned char* buffer(std::size_t size) { return static_cast<unsigned char*>(raw(size)); }
  unsigned char* copy(std::span<const unsigned char> content) {
    unsigned char* placed = buffer(content.size());
    std::copy(content.begin(), content.end(), placed);
    return placed;
  }
  char* text(const std::string& content) {
    return static_cast<char*>(std::memcpy(raw(content.size() + 1), content.c_str(), content.size() + 1));
  }

  template <class... Values>
  void note(const char* what, const Values&... values) {
    std::string line = what;
    ((line += fmt::format(" {}", values)), ...);
    transcript.push_back(line);
  }

 private:
  std::mt19937 choices_, placement_;
  std::vector<void*> blocks_;
};

inline std::size_t digest(const void* data, std::size_t size) {
  return std::hash<std::string_view>{}({static_cast<const char*>(data), size});
}

inline const char* or_null(const char* text) { return text != nullptr ? text : "(null)"; }

// COMPART_TEST_SEEDS=N runs more seeds than usual.
inline void check_script(void (*run)(script&)) {
  const char* asked = std::getenv("COMPART_TEST_SEEDS");
  const auto seeds = static_cast<unsigned>(asked != nullptr ? std::stoul(asked) : 150);
  for (unsigned seed = 0; seed < seeds; ++seed) {
    script plain{seed, false}, gated{seed, true};
    run(plain);
    run(gated);
    const auto [expected, got] = std::ranges::mismatch(plain.transcript, gated.transcript);
    INFO("seed " << seed << ", step " << expected - plain.transcript.begin());
    INFO("after " << fmt::format(
             "{}",
             fmt::join(expected - std::min<long>(expected - plain.transcript.begin(), 20), expected, "\n")));
    REQUIRE_FALSE(plain.transcript.empty());
    REQUIRE((got == gated.transcript.end() ? "the end" : *got) ==
            (expected == plain.transcript.end() ? "the end" : *expected));
  }
}

}  // namespace support
