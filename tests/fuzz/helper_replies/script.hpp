#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <vector>

// An input is a text that says what the helper does. docs/testing.md lists its words.

namespace hostile {

using word = std::uintptr_t;
using step = std::vector<std::string_view>;

inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::size_t size = std::min(text.find(separator), text.size());
    if (size != 0) parts.push_back(text.substr(0, size));
    text.remove_prefix(std::min(size + 1, text.size()));
  }
  return parts;
}

class script {
 public:
  script() = default;
  explicit script(std::string_view text) {
    std::vector<step>* current = nullptr;
    for (const std::string_view line : split(text, '\n')) {
      step words = split(line, ' ');
      if (words.size() >= 2 && words[0] == "on") {
        current = &requests_[words[1]].replies.emplace_back();
      } else if (current != nullptr && !words.empty()) {
        current->push_back(std::move(words));
      }
    }
  }

  // The replies to one request are used in their order.
  std::span<const step> next_reply(std::string_view request, bool repeats_last) {
    const auto found = requests_.find(request);
    if (found == requests_.end()) return {};
    auto& [replies, used] = found->second;
    if (used < replies.size()) return replies[used++];
    return repeats_last ? replies.back() : std::span<const step>{};
  }

 private:
  struct reply_queue {
    std::vector<std::vector<step>> replies;
    std::size_t used = 0;
  };
  std::map<std::string_view, reply_queue> requests_;
};

}  // namespace hostile
