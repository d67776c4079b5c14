// Usage: decode FILE...
// Prints each image's size and a hash of its pixels, and then how long the library's calls took.

#include <fmt/format.h>

#include <chrono>
#include <compart/stb_image.hpp>
#include <fstream>
#include <span>
#include <vector>

int main(int argc, char** argv) {
  std::chrono::duration<double> taken{};
  for (const char* path : std::span{argv + 1, argv + argc}) {
    std::ifstream file{path, std::ios::binary};
    const std::vector<stbi_uc> bytes{std::istreambuf_iterator<char>{file}, {}};
    int width = 0, height = 0, channels = 0;
    const auto start = std::chrono::steady_clock::now();
    stbi_uc* pixels =
        stbi_load_from_memory(bytes.data(), static_cast<int>(bytes.size()), &width, &height, &channels, 0);
    taken += std::chrono::steady_clock::now() - start;
    if (pixels == nullptr) {
      fmt::print("{:?}: {}\n", path, file.is_open() ? stbi_failure_reason() : "cannot be read");
      continue;
    }
    const auto size = static_cast<std::size_t>(width) * static_cast<std::size_t>(height) *
                      static_cast<std::size_t>(channels);
    fmt::print("{:?}: {}x{}x{} {:016x}\n", path, width, height, channels,
               std::hash<std::string_view>{}({reinterpret_cast<const char*>(pixels), size}));
    stbi_image_free(pixels);
  }
  fmt::print("{:.6f} s\n", taken.count());
}
