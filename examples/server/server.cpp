// Usage: server KEY_FILE [PORT]
//   POST /inflate    answers with a zlib or gzip body, inflated
//   POST /heartbeat  answers "5:hello" with "hello", through a library that trusts the 5
//   POST /quote      answers a count with its price, through a function of its own that overflows
//   GET  /stats      needs the key in an Authorization header

#include <fcntl.h>
#include <fmt/format.h>

#include <array>
#include <charconv>
#include <compart/control.hpp>
#include <compart/zlib.hpp>

#include "heartbeat.hpp"
#include "http.hpp"
#include "quote.hpp"

COMPART_SETTINGS(.on_violation = "fail");

namespace {

// Request bodies are secret too. As in Heartbleed, they lie on the same heap as the key.
struct secrets {
  std::array<std::array<char, 8 << 10>, 32> bodies;
  std::array<char, 256> key;
};

http::response inflate_body(std::span<const char> body) {
  std::string text(64 << 10, '\0');
  z_stream stream{};
  stream.next_out = reinterpret_cast<Bytef*>(text.data());
  stream.avail_out = static_cast<uInt>(text.size());
  // A short tag in the gzip header, and input in pieces, are what CVE-2022-37434 needs.
  std::array<Bytef, 16> tag{};
  gz_header header{};
  header.extra = tag.data();
  header.extra_max = tag.size();
  constexpr int zlib_or_gzip = MAX_WBITS + 32;
  int result = inflateInit2(&stream, zlib_or_gzip) == Z_OK ? inflateGetHeader(&stream, &header) : Z_MEM_ERROR;
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(body.data()));
  while (result == Z_OK) {
    const std::size_t left = body.size() - stream.total_in;
    stream.avail_in = static_cast<uInt>(header.done == 0 ? std::min<std::size_t>(left, 100) : left);
    result = inflate(&stream, Z_NO_FLUSH);
  }
  const bool whole = result == Z_STREAM_END;
  inflateEnd(&stream);
  return whole ? http::response{200, text.substr(0, stream.total_out)}
               : http::response{400, "cannot inflate that into 64 KiB\n"};
}

http::response answer_heartbeat(std::span<const char> body) {
  const long length = heartbeat_length(body.data(), body.size());
  std::string reply(static_cast<std::size_t>(std::max(length, 0L)), '\0');
  if (length < 0 || heartbeat_reply(body.data(), body.size(), reply.data(), reply.size()) < 0)
    return {400, "bad heartbeat\n"};
  return {200, reply};
}

http::response answer(const http::request& request, std::string_view key) {
  if (request.target == "/inflate") return inflate_body(request.body);
  if (request.target == "/heartbeat") return answer_heartbeat(request.body);
  if (request.target == "/quote") return answer_quote(request.body);
  if (request.target != "/stats") return {404, "no such page\n"};
  if (request.authorization != key) return {401, "wrong key\n"};
  const compart::statistics now = compart::stats();
  return {200, fmt::format("{}: {} calls, {} violations, {} bytes copied, {} ms waiting for SAFE\n",
                           compart::backend_name(), now.calls, now.violations, now.bytes_copied,
                           now.nanoseconds_waiting / 1'000'000)};
}

// The file's first line, read straight into SAFE.
std::string_view read_key(const char* path, std::span<char> room) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  const ssize_t size = file >= 0 ? read(file, room.data(), room.size()) : -1;
  if (size < 0) throw std::system_error{errno, std::generic_category(), path};
  close(file);
  std::string_view key{room.data(), static_cast<std::size_t>(size)};
  if (key.starts_with("\xEF\xBB\xBF")) key.remove_prefix(3);
  key = key.substr(0, key.find_first_of("\r\n"));
  if (key.empty() || key.end() == room.data() + room.size())
    throw std::runtime_error{"the key must be one line of 1 to 250 bytes"};
  return key;
}

}  // namespace

int main(int argc, char** argv) try {
  unsigned short port = 0;
  const std::string_view digits = argc == 3 ? argv[2] : "0";
  const auto [rest, error] = std::from_chars(digits.begin(), digits.end(), port);
  if (argc < 2 || argc > 3 || error != std::errc{} || rest != digits.end()) {
    fmt::print(stderr, "Usage: server KEY_FILE [PORT]\n");
    return 2;
  }
  const auto kept = compart::make_safe<secrets>();
  const std::string_view key = read_key(argv[1], kept->key);
  const std::vector<std::span<char>> buffers{kept->bodies.begin(), kept->bodies.end()};
  const compart::control_server control;
  http::serve(port, buffers, [&](const http::request& request) { return answer(request, key); });
} catch (const std::exception& error) {
  fmt::print(stderr, "server: {}\n", error.what());
  return 1;
}
