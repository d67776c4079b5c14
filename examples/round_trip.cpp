// Compresses and restores a file with zlib and zstd while a key sits in SAFE. Apart from the two includes,
// it is ordinary code for those libraries.

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <compart/zlib.hpp>
#include <compart/zstd.hpp>
#include <cstdio>
#include <memory>
#include <span>
#include <stdexcept>
#include <system_error>
#include <vector>

namespace {

using bytes = std::vector<unsigned char>;

constexpr std::size_t largest_file = std::size_t{1} << 30;

bytes read_file(const char* path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file{std::fopen(path, "rb"), std::fclose};
  bytes content;
  bytes chunk(std::size_t{1} << 16);
  while (file != nullptr && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    const std::span got{chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file.get())};
    if (content.size() + got.size() > largest_file)
      throw std::runtime_error{"this example takes at most 1 GiB"};
    content.insert(content.end(), got.begin(), got.end());
  }
  if (file == nullptr || std::ferror(file.get()) != 0) {
    throw std::system_error{errno, std::generic_category(), fmt::format("cannot read {:?}", path)};
  }
  return content;
}

// Each codec writes into `to`, and returns how much.
std::size_t zlib_step(decltype(compress)* step, const bytes& from, bytes& to) {
  uLongf size = to.size();
  const int status = step(to.data(), &size, from.data(), from.size());
  if (status != Z_OK) throw std::runtime_error{zError(status)};
  return size;
}

std::size_t zstd_size(std::size_t result) {
  if (ZSTD_isError(result) != 0) throw std::runtime_error{ZSTD_getErrorName(result)};
  return result;
}

template <class Step>
double megabytes_per_second(std::size_t size, Step step) {
  const auto start = std::chrono::steady_clock::now();
  step();
  return static_cast<double>(size) / 1e6 /
         std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
}

template <class Pack, class Unpack>
void round_trip(const char* name, const bytes& original, std::size_t bound, Pack pack, Unpack unpack) {
  bytes packed(bound);
  bytes restored(original.size());
  const double packing =
      megabytes_per_second(original.size(), [&] { packed.resize(pack(original, packed)); });
  const double unpacking =
      megabytes_per_second(original.size(), [&] { restored.resize(unpack(packed, restored)); });
  if (restored != original) throw std::runtime_error{"the restored file differs"};
  fmt::print("{}: {} -> {} bytes at {:.0f} MB/s, restored at {:.0f} MB/s\n", name, original.size(),
             packed.size(), packing, unpacking);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    fmt::print(stderr, "usage: round_trip FILE\n");
    return 2;
  }
  const bytes original = read_file(argv[1]);

  compart::safe_vector<unsigned char> key(32);
  {
    const compart::safe_access open;
    if (getentropy(key.data(), key.size()) != 0)
      throw std::system_error{errno, std::generic_category(), "getentropy"};
  }
  fmt::print("back end: {}, with a key of {} bytes in SAFE\n", compart::backend_name(), key.size());

  round_trip(
      "zlib", original, compressBound(original.size()),
      [](const bytes& from, bytes& to) { return zlib_step(compress, from, to); },
      [](const bytes& from, bytes& to) { return zlib_step(uncompress, from, to); });
  round_trip(
      "zstd", original, ZSTD_compressBound(original.size()),
      [](const bytes& from, bytes& to) {
        return zstd_size(ZSTD_compress(to.data(), to.size(), from.data(), from.size(), ZSTD_CLEVEL_DEFAULT));
      },
      [](const bytes& from, bytes& to) {
        return zstd_size(ZSTD_decompress(to.data(), to.size(), from.data(), from.size()));
      });
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "round_trip: %s\n", error.what());
  return 1;
}
