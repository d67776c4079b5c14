#pragma once

#if CATCH_MAJOR_VERSION >= 3
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <fmt/format.h>

#include <compart/compart.hpp>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "child.hpp"

// Tags say where a test runs. Untagged: under each back end that protects. [any]: also under `none`.
// [in_process]: not under `sealed` or `process`, since it is about a library that shares the application's
// memory. [pkey], [mprotect], [sealed], [helper]: under that one. [also_sealed]: under `sealed`, whatever
// else it has. [once]: under the default, since it chooses its own.

namespace support {

using bytes = std::vector<unsigned char>;

inline constexpr std::string_view secret = "attack at dawn, by the north gate";
// What a control leaks is part of its misbehaviour.
inline const environment unprotected{"COMPART_BACKEND=none", "LSAN_OPTIONS=detect_leaks=0"};

inline const environment failing{"COMPART_ON_VIOLATION=fail"};

inline bool is_sealed() { return compart::backend_name() == "sealed"; }
inline bool is_isolated() { return is_sealed() || compart::backend_name() == "process"; }

inline unsigned long number_of(const void* pointer) { return reinterpret_cast<unsigned long>(pointer); }

// A copy of the secret that lasts as long as the process.
inline char* secret_in_safe() {
  static compart::safe_string kept{secret};
  return kept.data();
}

inline void check_passed(const ending& end) {
  INFO(end.output);
  CHECK(end.signal == 0);
  CHECK(end.exit_code == 0);
}

inline void check_aborted(const ending& end, const std::string& message) {
  INFO(end.output);
  INFO("expected: " << message);
  CHECK(end.signal == SIGABRT);
  CHECK(end.says(message));
}

// One line, and exit status 1.
inline void check_refused(const ending& end, const std::string& message) {
  INFO(end.output);
  INFO("expected: " << message);
  CHECK(end.exit_code == 1);
  CHECK(end.output.starts_with("compart: "));
  CHECK(end.output.find('\n') == end.output.size() - 1);
  CHECK(end.says(message));
}

inline void check_reported(const ending& end, const std::string& call, const std::string& what) {
  check_aborted(end, what);
  INFO(end.output);
  CHECK(end.output.starts_with("compart: violation in " + call + ": "));
  CHECK_FALSE(end.says(std::string{secret.substr(0, 8)}));
}

// The attack ends normally only if it worked, which it must with no protection.
inline void check_stopped(void (*attack)(int), int argument, const std::string& call,
                          const std::string& what) {
  check_passed(in_child(attack, argument, unprotected));
  check_reported(in_child(attack, argument), call, what);
}

inline void check_stopped(void (*attack)(), const std::string& call, const std::string& what) {
  check_passed(in_child(attack, unprotected));
  check_reported(in_child(attack), call, what);
}

// A line of /proc/self/status, in its own unit.
inline long process_status(const std::string& name) {
  std::ifstream status{"/proc/self/status"};
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(name + ":")) return std::stol(line.substr(name.size() + 1));
  }
  throw std::runtime_error{"no " + name + " in /proc/self/status"};
}

inline std::string file_content(const std::filesystem::path& path) {
  std::ifstream file{path, std::ios::binary};
  return {std::istreambuf_iterator<char>{file}, {}};
}

inline long mapping_count() {
  const std::string maps = file_content("/proc/self/maps");
  return std::count(maps.begin(), maps.end(), '\n');
}

inline long descriptor_count() {
  const std::filesystem::directory_iterator entries{"/proc/self/fd"};
  return std::distance(begin(entries), end(entries));
}

// A page that faults when it is read.
inline unsigned char* unreadable() {
  static void* const page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return static_cast<unsigned char*>(page);
}

inline std::size_t count_of(const std::string& text, const std::string& piece) {
  std::size_t count = 0;
  for (std::size_t found = text.find(piece); found != std::string::npos; found = text.find(piece, found + 1))
    ++count;
  return count;
}

class temporary_folder {
 public:
  temporary_folder() : path_{(std::filesystem::temp_directory_path() / "compart-XXXXXX").string()} {
    if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error{"mkdtemp failed"};
  }
  temporary_folder(const temporary_folder&) = delete;
  temporary_folder& operator=(const temporary_folder&) = delete;
  ~temporary_folder() { std::filesystem::remove_all(path_); }

  [[nodiscard]] std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

inline std::string program(const std::string& name) { return BUILD_DIR "/tests/programs/" + name; }
inline std::string built(const std::string& name) { return BUILD_DIR "/" + name; }

}  // namespace support

using namespace support;  // NOLINT(google-global-names-in-headers): only tests include this
