#pragma once

// A seeded script runs twice: on the plain library with everything SHARED, and through the gate with each
// argument in SAFE or SHARED at random. The two transcripts must be the same.

#include <fmt/ranges.h>

#include <cstring>
#include <random>
#include <span>

#include "support/plain.hpp"
#include "support/sample_text.hpp"
#include "support/test.hpp"

namespace support {

inline std::size_t digest(const void* data, std::size_t size) {
  return std::hash<std::string_view>{}({static_cast<const char*>(data), size});
}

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
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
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
  void* raw(std::size_t size) { return allocate(size, wrapped && placement_() % 2 == 0); }
  void* shared(std::size_t size) { return allocate(size, false); }
  // These hold a pattern, so that a part that nobody set shows.
  template <class T>
  T* unset(std::size_t count = 1) {
    return static_cast<T*>(raw(count * sizeof(T)));
  }
  template <class T>
  T* unset_or_null(std::size_t count = 1) {
    return one_in(4) ? nullptr : unset<T>(count);
  }
  template <class T>
  T* place(const T& value) {
    return new (raw(sizeof(T))) T(value);
  }
  unsigned char* buffer(std::size_t size) { return static_cast<unsigned char*>(raw(size)); }
  unsigned char* random_bytes(std::size_t size) { return random_bytes(raw(size), size); }
  unsigned char* random_bytes(void* place, std::size_t size) {
    auto* first = static_cast<unsigned char*>(place);
    std::generate_n(first, size, [&] { return static_cast<unsigned char>(below(256)); });
    return first;
  }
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

  // For types with no padding.
  template <class T>
  void note_memory(const char* what, const T* data, std::size_t count = 1) {
    if (data == nullptr) return note(what, "(null)");
    const std::span content{reinterpret_cast<const unsigned char*>(data), count * sizeof(T)};
    if (content.size() > 48) return note(what, content.size(), digest(data, content.size()));
    note(what, fmt::format("{:02x}", fmt::join(content, "")));
  }

 private:
  void* allocate(std::size_t size, bool in_safe) {
    blocks_.push_back(in_safe ? compart::safe_alloc(size) : std::malloc(size + 1));
    return std::memset(blocks_.back(), 0xEE, size);
  }

  std::mt19937 choices_, placement_;
  std::vector<void*> blocks_;
};

inline const char* or_null(const char* text) { return text != nullptr ? text : "(null)"; }

// For callbacks, which have to know which library they run under before they can ask for their own data.
inline script* current_script = nullptr;

// COMPART_TEST_SEEDS=N runs more seeds than usual.
inline void check_script(void (*run)(script&), unsigned usual_seeds = 150) {
  const char* asked = std::getenv("COMPART_TEST_SEEDS");
  const auto seeds = static_cast<unsigned>(asked != nullptr ? std::stoul(asked) : usual_seeds);
  for (unsigned seed = 0; seed < seeds; ++seed) {
    script plain{seed, false}, gated{seed, true};
    for (script* each : {&plain, &gated}) {
      current_script = each;
      run(*each);
      current_script = nullptr;
    }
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
