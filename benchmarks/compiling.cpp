#include <sys/resource.h>

#include <cstdlib>
#include <stdexcept>
#include <string>

#include "paired.hpp"

namespace bench {
namespace {

double children_cpu_seconds() {
  rusage used{};
  getrusage(RUSAGE_CHILDREN, &used);
  return static_cast<double>(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
         static_cast<double>(used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
}

double time_to_compile(const std::string& source) {
  const std::string command = "printf '" + source +
                              "' | '" COMPILER "' -std=c++20 -O2 -I'" SOURCE_DIR "/include' -I'" SOURCE_DIR
                              "/wrappers' -c -x c++ - -o /dev/null";
  const double before = children_cpu_seconds();
  // NOLINTNEXTLINE(cert-env33-c): the command is made of constants
  if (std::system(command.c_str()) != 0) throw std::runtime_error{"failed: " + command};
  return children_cpu_seconds() - before;
}

}  // namespace

void add_compile_cases(setup now) {
  if (now.keys || now.reads_allowed) return;
  add("compile safe.h / vector", 15, [](benchmark::State& state) {
    compare(
        state, 1.2,
        [] { return time_to_compile("#include <compart/safe.h>\\ncompart::safe_vector<char> key(32);"); },
        [] { return time_to_compile("#include <vector>\\nstd::vector<char> key(32);"); });
  });
  add("compile wrapped zlib / header-only fmt::format", 5, [](benchmark::State& state) {
    compare(
        state, 1.2,
        [] {
          return time_to_compile(
              "#include <compart/zlib.hpp>\\nint f(z_stream* s) { return inflate(s, 0); }");
        },
        [] {
          return time_to_compile(
              "#define FMT_HEADER_ONLY\\n#include <fmt/format.h>\\n"
              "std::string f(int x) { return fmt::format(\"{}\", x); }");
        });
  });
}

}  // namespace bench
