// Usage: zipper SAFE_BYTES
// Each line of input is a command, and its answer is the seconds that it took:
//   file SIZE COUNT    writes COUNT archives of one file each
//   open, add SIZE, close    write one archive in turns

#ifdef PLAIN
#include <minizip/zip.h>

#include <compart/compart.hpp>
#else
#include <compart/minizip.hpp>
#endif

#include <chrono>
#include <iostream>
#include <sstream>

#include "support/sample_text.hpp"

namespace {

void require(bool worked) {
  if (!worked) throw std::runtime_error{"minizip failed"};
}

class archive {
 public:
  void open() {
    file_ = zipOpen64("/dev/null", APPEND_STATUS_CREATE);
    require(file_ != nullptr && zipOpenNewFileInZip64(file_, "text", nullptr, nullptr, 0, nullptr, 0, nullptr,
                                                      Z_DEFLATED, Z_DEFAULT_COMPRESSION, 1) == ZIP_OK);
  }

  // In the pieces that minizip's own program uses.
  void add(std::size_t size) {
    constexpr std::size_t largest_piece = 16 << 10;
    for (std::size_t piece = 0; size != 0; size -= piece) {
      piece = std::min(size, largest_piece);
      require(zipWriteInFileInZip(file_, &text_[place_], static_cast<unsigned>(piece)) == ZIP_OK);
      place_ = (place_ + largest_piece) % text_.size();
    }
  }

  void close() { require(zipCloseFileInZip(file_) == ZIP_OK && zipClose(file_, nullptr) == ZIP_OK); }

 private:
  const std::vector<unsigned char> text_ = support::sample_text(std::size_t{4} << 20);
  std::size_t place_ = 0;
  zipFile file_ = nullptr;
};

}  // namespace

int main(int argc, char** argv) try {
  const compart::safe_vector<char> secrets(argc == 2 ? std::stoul(argv[1]) : 0, 'k');
  archive zip;
  for (std::string line; std::getline(std::cin, line); std::cout << std::endl) {
    std::string command;
    std::size_t size = 0, count = 0;
    std::istringstream{line} >> command >> size >> count;
    const auto start = std::chrono::steady_clock::now();
    if (command == "open") zip.open();
    if (command == "add") zip.add(size);
    if (command == "close") zip.close();
    for (; count != 0; --count) zip.open(), zip.add(size), zip.close();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    command == "pid" ? std::cout << getpid() : std::cout << taken.count();
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
