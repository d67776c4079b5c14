#pragma once

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <thread>

namespace support {

// False if it has not come true in a minute.
template <class Condition>
[[nodiscard]] bool comes_true(Condition condition) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::minutes{1};
  while (!condition()) {
    if (std::chrono::steady_clock::now() > limit) return false;
    std::this_thread::sleep_for(std::chrono::microseconds{100});
  }
  return true;
}

// A thread that has just been started is then at the first thing that it has to wait for.
inline bool other_threads_are_blocked() {
  const std::filesystem::directory_iterator threads{"/proc/self/task"};
  return std::all_of(begin(threads), end(threads), [](const std::filesystem::directory_entry& each) {
    std::string status;
    std::getline(std::ifstream{each.path() / "stat"}, status);
    return each.path().filename() == std::to_string(gettid()) || status.find(") S ") != std::string::npos;
  });
}

}  // namespace support
