#pragma once

#include <compart/live/kept_descriptor.hpp>
#include <compart/runtime/helpers.hpp>

namespace compart::detail {

// A file that is added to when the program ends.
class late_file {
 public:
  // For a program that may not be able to open it by then. Others keep their descriptors to themselves.
  void keep_open() {
    if (path.size() != 0 && kept_ == nullptr) kept_ = new kept_descriptor{open_anew()};
  }

  // In one write, so that the lines of several processes stay apart. Sets errno if it fails.
  bool add(const char* text, std::size_t size) const {
    if (kept_ != nullptr && kept_->is_open()) return os::write_without_signals(kept_->get(), text, size);
    const owned_descriptor file{open_anew()};
    return file.get() >= 0 && os::write_without_signals(file.get(), text, size);
  }

  path_text path;

 private:
  [[nodiscard]] int open_anew() const {
    return open(path.c_str(), O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
  }

  const kept_descriptor* kept_ = nullptr;  // it has to outlast the destructors
};

inline constinit late_file statistics_file, terminal;

}  // namespace compart::detail
