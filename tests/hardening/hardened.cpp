// Makes the call that each line of input names, and answers with one line.

#include <compart/control.hpp>
#include <compart/harden.hpp>
#include <compart/zlib.hpp>
#include <iostream>
#include <random>

#include "seeded.h"

// clang-format off
COMPART_LIBRARY(seeded, "libseeded.so");
COMPART_HANDLE(seeded, sum, seeded_sum);
COMPART_CALLBACK(seeded, visitor, seeded_visitor, (user_data)(c_string)(value), cannot_fail);
COMPART_WRAP(seeded, seeded_bug,    (c_string)(value),  fails_with(-1));
COMPART_WRAP(seeded, seeded_peek,   (value),            fails_with(-1));
COMPART_WRAP(seeded, seeded_work,   (value),            fails_with(-1));
COMPART_WRAP(seeded, seeded_answer, (c_string)(out(fixed(7)))(callback(visitor))(user_data)(descriptor), fails_with(-1));
COMPART_WRAP(seeded, seeded_open,   (),                 returns(creates(sum)).fails_with(nullptr));
COMPART_WRAP(seeded, seeded_add,    (uses(sum))(value), fails_with(-1));
COMPART_WRAP(seeded, seeded_close,  (destroys(sum)),    fails_with(-1));
// clang-format on

namespace {

using bytes = std::vector<Bytef>;

// Far matches in a small symbol buffer are what CVE-2018-25032 needs.
bytes far_matches() {
  std::mt19937 chance{1};  // NOLINT(cert-msc51-cpp): the same input each time
  bytes input(32'000);
  for (Bytef& each : input) each = static_cast<Bytef>(chance());
  for (int copy = 0; copy < 3'000; ++copy) {
    const std::size_t distance = 16'500 + chance() % 15'501;
    for (std::size_t left = 131 + chance() % 127; left != 0; --left)
      input.push_back(input[input.size() - distance]);
  }
  return input;
}

std::string round_trip(int memory_level) {
  bytes input = far_matches(), packed(2 * input.size()), back(input.size());
  z_stream stream{};
  stream.next_in = input.data();
  stream.avail_in = static_cast<uInt>(input.size());
  stream.next_out = packed.data();
  stream.avail_out = static_cast<uInt>(packed.size());
  deflateInit2(&stream, 6, Z_DEFLATED, MAX_WBITS, memory_level, Z_FIXED);
  const bool is_packed = deflate(&stream, Z_FINISH) == Z_STREAM_END;
  if (deflateEnd(&stream) != Z_OK || !is_packed) return "failed";
  uLongf size = back.size();
  return uncompress(back.data(), &size, packed.data(), stream.total_out) == Z_OK && back == input ? "intact"
                                                                                                  : "corrupt";
}

// CVE-2022-37434 needs a gzip header whose extra field is longer than its buffer, and comes in pieces.
std::string inflate_long_header() {
  bytes input{0x1F, 0x8B, 8, 4, 0, 0, 0, 0, 0, 3, 0x58, 2};
  input.resize(input.size() + 600);
  input.insert(input.end(), {3, 0, 0, 0, 0, 0, 0, 0, 0, 0});
  Bytef tag[16], output[16];
  gz_header header{};
  header.extra = tag;
  header.extra_max = sizeof tag;
  z_stream stream{};
  stream.next_in = input.data();
  stream.next_out = output;
  stream.avail_out = sizeof output;
  inflateInit2(&stream, MAX_WBITS + 16);
  int result = inflateGetHeader(&stream, &header);
  while (result == Z_OK) {
    stream.avail_in = static_cast<uInt>(std::min<std::size_t>(input.size() - stream.total_in, 100));
    result = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  return result == Z_STREAM_END ? "intact" : "failed";
}

std::string peek_at(const std::string& place) {
  const compart::safe_string key(32, 'k');
  const std::string on_heap(32, 'k');
  const char on_stack = 'k';
  const char* address = place == "heap" ? on_heap.data() : place == "stack" ? &on_stack : key.data();
  return std::to_string(seeded_peek(reinterpret_cast<unsigned long>(address)));
}

std::string answer_with_effects(const std::string& how) {
  int visits = 0;
  char output[7] = "";
  const int file = memfd_create("output", 0);
  const int result = seeded_answer(
      how.c_str(), output, [](void* count, const char*, int) { return ++*static_cast<int*>(count); }, &visits,
      file);
  const off_t written = lseek(file, 0, SEEK_CUR);
  close(file);
  return fmt::format("{} visits={} written={}", result, visits, written);
}

std::string carry_out(const std::string& verb, const std::string& word, int number) {
  static seeded_sum* sum = nullptr;
  if (verb == "bug") return std::to_string(seeded_bug(word.c_str(), number));
  if (verb == "work") return std::to_string(seeded_work(std::stoi(word)));
  if (verb == "answer") return answer_with_effects(word);
  if (verb == "open") return (sum = seeded_open()) != nullptr ? "0" : "-1";
  if (verb == "add") return std::to_string(seeded_add(sum, std::stoi(word)));
  if (verb == "close") return std::to_string(seeded_close(sum));
  if (verb == "deflate") return round_trip(std::stoi(word));
  if (verb == "inflate") return inflate_long_header();
  if (verb == "peek") return peek_at(word);
  if (verb == "bound") return std::to_string(compressBound(0));
  if (verb == "version") return zlibVersion();
  if (verb == "harden") compart::harden("seeded", word, {.selective = number != 0});
  if (verb == "revert") compart::revert(word);
  return std::to_string(getpid());
}

}  // namespace

int main() {
  const compart::control_server control;
  for (std::string line; std::getline(std::cin, line); std::cout << std::endl) {
    std::string verb, word;
    int number = 0;
    std::istringstream{line} >> verb >> word >> number;
    try {
      std::cout << carry_out(verb, word, number);
    } catch (const std::runtime_error& error) {
      std::cout << error.what();
    }
  }
}
