#pragma once

// What the processes of a command tell compart check. It lies in a file that all of them map, so that it is
// still there after a fork, a change of user or root, or the closing of every descriptor.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <compart/os/message.hpp>
#include <cstdint>
#include <string_view>

#pragma GCC visibility push(hidden)
namespace compart::detail::wire {

// Names the file. It also makes the process back end strict.
inline constexpr char check_variable[] = "COMPART_DETAIL_CHECK_LOG";

// A set of texts with a count for each. It takes no lock, since a process may die at any moment.
template <std::size_t Capacity, std::size_t TextSize>
class counted_texts {
 public:
  struct entry {
    std::atomic<std::size_t> key, count;
    std::atomic<std::size_t> order;  // from 1, and zero until the text is whole
    char characters[TextSize];

    [[nodiscard]] std::string_view text() const { return {characters, strnlen(characters, TextSize)}; }
  };

  // Texts are the same if their first lines are. One that finds the set full is dropped.
  void add(std::string_view text, std::size_t count) {
    const std::size_t key = std::hash<std::string_view>{}(text.substr(0, text.find('\n'))) | 1;
    for (std::size_t step = 0; step < Capacity; ++step) {
      entry& each = entries[(key / 2 + step) % Capacity];
      if (std::size_t held = 0; each.key.compare_exchange_strong(held, key)) {
        text.copy(each.characters, TextSize);
        each.order = ++size;
      } else if (held != key) {
        continue;
      }
      each.count += count;
      return;
    }
  }

  std::atomic<std::size_t> size;
  entry entries[Capacity];
};

struct check_log {
  std::atomic<std::size_t> calls;
  counted_texts<16'384, 168> functions;  // "library function", and its calls
  counted_texts<64, 4'000> findings;
  counted_texts<64, 168> unchecked;  // libraries that were called on another back end

  // Null on failure, with errno set.
  static check_log* map(const char* path) {
    const int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0) return nullptr;
    struct stat facts {};
    errno = EINVAL;
    void* place = fstat(file, &facts) == 0 && facts.st_size == sizeof(check_log)
                      ? mmap(nullptr, sizeof(check_log), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                      : MAP_FAILED;
    const os::errno_keeper keeper;
    close(file);
    return place != MAP_FAILED ? static_cast<check_log*>(place) : nullptr;
  }

  // Null unless this process is being checked.
  static check_log* of_process() {
    static check_log* const mapped = [] {
      const os::errno_keeper keeper;
      const char* path = secure_getenv(check_variable);
      check_log* found = path != nullptr ? map(path) : nullptr;
      if (path != nullptr && found == nullptr) {
        os::say("{:?} is not checked, since it cannot open {:?} ({}).", program_invocation_short_name, path,
                strerrorname_np(errno));
      }
      return found;
    }();
    return mapped;
  }

  // What the process went on to do would rest on the mistake. The line is for whoever reads its own output.
  [[noreturn]] void stop_at(std::string_view finding) {
    findings.add(finding, 1);
    os::say("the check stops {:?}, and says why at its end.", program_invocation_short_name);
    _exit(EXIT_FAILURE);
  }
};

}  // namespace compart::detail::wire
#pragma GCC visibility pop
