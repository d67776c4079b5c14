#include <compart/zlib.hpp>

int main() { return static_cast<int>(crc32(0, nullptr, 0)); }
