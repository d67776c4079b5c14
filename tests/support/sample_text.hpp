#pragma once

#include <cmath>
#include <random>
#include <string>
#include <vector>

namespace support {

// Made-up words with Zipf-like frequencies. It compresses about as well as prose does.
inline std::vector<unsigned char> sample_text(std::size_t size, unsigned seed = 1) {
  std::mt19937 random{seed};
  std::vector<std::string> words(std::min<std::size_t>(size / 8 + 1, 4096));
  for (std::string& word : words) {
    for (auto length = 2 + random() % 8; length != 0; --length)
      word += static_cast<char>('a' + random() % 26);
    word += random() % 12 == 0 ? '\n' : ' ';
  }
  std::vector<unsigned char> text;
  while (text.size() < size) {
    const double rank =
        std::pow(static_cast<double>(words.size()), static_cast<double>(random() % 10'000) / 10'000);
    const std::string& word = words[static_cast<std::size_t>(rank) - 1];
    text.insert(text.end(), word.begin(), word.end());
  }
  text.resize(size);
  return text;
}

}  // namespace support
