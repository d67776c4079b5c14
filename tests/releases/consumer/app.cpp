// Answers "pid" with its number, "backend" with that, and any other line with zlib's checksum of it.

#include <compart/control.hpp>
#include <compart/zlib.hpp>
#include <iostream>

int main() {
  const compart::control_server control;
  for (std::string line; std::getline(std::cin, line); std::cout << std::endl) {
    const compart::safe_vector<Bytef> secret(line.begin(), line.end());
    if (line == "pid") {
      std::cout << getpid();
    } else if (line == "backend") {
      std::cout << compart::backend_name();
    } else {
      std::cout << crc32(0, secret.data(), static_cast<uInt>(secret.size()));
    }
  }
}
