#pragma once

#include <sodium.h>

#include <array>
#include <sstream>
#include <string>
#include <vector>

#include <compart/live/refusal.hpp>

// Ed25519 keys as text. Each is a word that names its format, then hex digits, so any editor may save the
// file.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constexpr std::string_view public_key_word = "compart-public-1", secret_key_word = "compart-secret-1";
inline constexpr std::size_t largest_key_file = std::size_t{64} << 10;

using public_key = std::array<unsigned char, crypto_sign_PUBLICKEYBYTES>;
using key_seed = std::array<unsigned char, crypto_sign_SEEDBYTES>;

inline void start_sodium() {
  if (sodium_init() < 0) refuse("libsodium cannot start");
}

template <std::size_t Size>
std::string to_hex(const std::array<unsigned char, Size>& bytes) {
  char digits[2 * Size + 1];
  return sodium_bin2hex(digits, sizeof digits, bytes.data(), Size);
}

template <std::size_t Size>
bool from_hex(std::string_view digits, std::array<unsigned char, Size>& bytes) {
  return digits.size() == 2 * Size &&
         sodium_hex2bin(bytes.data(), Size, digits.data(), digits.size(), nullptr, nullptr, nullptr) == 0;
}

inline std::string sha256_of(std::string_view bytes) {
  std::array<unsigned char, crypto_hash_sha256_BYTES> hash;
  crypto_hash_sha256(hash.data(), reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  return to_hex(hash);
}

// One on each line. What follows a key, and lines that start with #, are comments.
inline std::vector<public_key> parse_keys(const std::string& text, std::string_view word_wanted,
                                          const std::string& path) {
  std::vector<public_key> keys;
  std::istringstream lines{text};
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    // On any line, since such a file is often several joined together.
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    std::string format, digits;
    std::istringstream{line} >> format >> digits;
    if (format.empty() || format.starts_with('#')) continue;
    if (format != word_wanted && (format == public_key_word || format == secret_key_word)) {
      refuse("line {} of {:?} is a {} key. Give the {} file", number, path,
             format == secret_key_word ? "secret" : "public", format == secret_key_word ? ".pub" : ".key");
    }
    if (format != word_wanted || !from_hex(digits, keys.emplace_back()))
      refuse("line {} of {:?} is not a key from compart keygen", number, path);
  }
  if (keys.empty()) refuse("{:?} holds no key", path);
  return keys;
}

inline std::vector<public_key> read_keys(const std::string& path, std::string_view word_wanted) {
  return parse_keys(read_file(path, largest_key_file), word_wanted, path);
}

struct key_pair {
  explicit key_pair(const key_seed& seed) {
    crypto_sign_seed_keypair(open.data(), secret.data(), seed.data());
  }

  public_key open{};
  std::array<unsigned char, crypto_sign_SECRETKEYBYTES> secret{};
};

}  // namespace compart::detail
#pragma GCC visibility pop
