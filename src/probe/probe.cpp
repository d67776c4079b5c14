// Usage: compart-probe name|time|reach
// For compart doctor. It runs under the settings in its environment, and answers in its last line or,
// for reach, with its exit status.

#include <fmt/format.h>

#include <chrono>
#include <compart/zlib.hpp>

namespace {

// zlib gets a pointer into SAFE that the gate knows nothing of: its own state, which it then reads.
bool stops_stray_read(void* safe) {
  z_stream stream{};
  if (inflateInit(&stream) != Z_OK) throw std::runtime_error{"inflateInit failed"};
  internal_state* const own = std::exchange(stream.state, static_cast<internal_state*>(safe));
  inflateReset(&stream);
  const bool stopped = compart::is_poisoned(&stream);
  stream.state = own;
  inflateEnd(&stream);
  return stopped;
}

// The best of several short turns, since the machine may be busy.
double nanoseconds_each(decltype(adler32)* timed) {
  auto* volatile function = timed;
  constexpr int calls = 500, turns = 40;
  const Bytef byte = 1;
  auto best = std::chrono::steady_clock::duration::max();
  for (int turn = 0; turn < turns; ++turn) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) function(1, &byte, 1);
    best = std::min(best, std::chrono::steady_clock::now() - start);
  }
  return std::chrono::duration<double, std::nano>{best}.count() / calls;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view task = argc == 2 ? argv[1] : "";
  if (task == "name") {
    fmt::print("{}\n", compart::backend_name());
    return 0;
  }
  compart::safe_vector<char> secrets(std::size_t{2} << 20, 1);
  if (task == "reach") return stops_stray_read(secrets.data()) ? 0 : 1;
  if (task != "time") return 2;
  const compart::detail::library& zlib =
      compart::detail::library_of(*compart::detail::wrapper_of<&adler32>::function);
  auto* const plain = reinterpret_cast<decltype(adler32)*>(compart::detail::function_in(
      compart::detail::os::module_containing(zlib.compartment.code.data()), "adler32"));
  fmt::print("{:.0f}\n", std::max(nanoseconds_each(adler32) - nanoseconds_each(plain), 0.0));
}
