// For each line of input, has zlib reach for a key, and prints its answer and the number of violations.

#include <compart/control.hpp>
#include <compart/zlib.hpp>
#include <iostream>

int main() try {
  const compart::control_server control;
  compart::safe_vector<char> key(1 << 16);
  std::cout << getpid() << std::endl;
  for (std::string line; std::getline(std::cin, line);) {
    z_stream stream{};
    inflateInit(&stream);
    internal_state* const own = std::exchange(stream.state, reinterpret_cast<internal_state*>(key.data()));
    const int result = inflateReset(&stream);
    stream.state = own;
    inflateEnd(&stream);
    std::cout << result << ' ' << compart::stats().violations << std::endl;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
