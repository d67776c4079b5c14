#pragma once

#include <unistd.h>

#include <stdexcept>
#include <thread>

#include "faulty.h"

namespace support {

class pipe_ends {
 public:
  pipe_ends() {
    if (pipe(ends_) != 0) throw std::runtime_error{"pipe failed"};
  }
  pipe_ends(const pipe_ends&) = delete;
  pipe_ends& operator=(const pipe_ends&) = delete;
  ~pipe_ends() {
    close(ends_[0]);
    close(ends_[1]);
  }

  [[nodiscard]] int reading() const { return ends_[0]; }
  [[nodiscard]] int writing() const { return ends_[1]; }

  void put(char byte = 0) const {
    if (write(writing(), &byte, 1) != 1) throw std::runtime_error{"write failed"};
  }
  char take() const {  // NOLINT(modernize-use-nodiscard): also used only to wait
    char byte = 0;
    if (read(reading(), &byte, 1) != 1) throw std::runtime_error{"read failed"};
    return byte;
  }

 private:
  int ends_[2] = {};
};

// A thread that stays inside a wrapped call until it is told to finish.
class blocked_call {
 public:
  blocked_call() : thread_{[this] { faulty_wait(ready_.writing(), wake_.reading()); }} { ready_.take(); }
  blocked_call(const blocked_call&) = delete;
  blocked_call& operator=(const blocked_call&) = delete;
  ~blocked_call() { finish(); }

  void finish() {
    if (!thread_.joinable()) return;
    wake_.put();
    thread_.join();
  }

  [[nodiscard]] pthread_t native() { return thread_.native_handle(); }

 private:
  pipe_ends ready_, wake_;
  std::thread thread_;
};

}  // namespace support
