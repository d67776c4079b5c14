#include <sys/wait.h>

#include <compart/zlib.hpp>
#include <compart/zstd.hpp>
#include <thread>

#include "support/faulty.hpp"
#include "support/patches.hpp"
#include "support/sample_text.hpp"

namespace {

std::string apply_python(const std::string& source, const std::string& name = "fix") {
  return outcome_of({.type = repair_order::file_type::python, .name = name, .bytes = source});
}

void must_apply(const std::string& body) {
  const std::string outcome = apply_python("import compart\n" + body);
  EXPECT(outcome == "updated" || holds(outcome, "applied"));
}

const Bytef* as_bytes(const char* text) { return reinterpret_cast<const Bytef*>(text); }

// The library's result, with the output in `text`.
int inflate_all(bytes packed, bytes& text, z_stream& stream) {
  EXPECT(inflateInit(&stream) == Z_OK);
  stream.next_in = packed.data(), stream.avail_in = static_cast<uInt>(packed.size());
  stream.next_out = text.data(), stream.avail_out = static_cast<uInt>(text.size());
  const int result = inflate(&stream, Z_FINISH);
  inflateEnd(&stream);
  return result;
}

bytes deflated(const bytes& text) {
  bytes packed(compressBound(text.size()));
  uLongf size = packed.size();
  EXPECT(compress(packed.data(), &size, text.data(), text.size()) == Z_OK);
  packed.resize(size);
  return packed;
}

}  // namespace

TEST_CASE("a Python patch sees and changes numbers, buffers, lengths and strings", "[any][python]") {
  check_passed(in_child([] {
    const uLong upper = crc32(0, as_bytes("ATTACK!"), 7);
    must_apply(R"(
import zlib
@compart.patch
def crc32(next, crc, data, size):
    assert zlib.crc32(data) == next(crc, data, size)
    return next(crc, data.upper() + b"!", size + 1)

@compart.patch("compress")
def store(next, packed, room, data, size):
    packed[:size] = data[::-1]
    room[0] = size
    return 0

@compart.patch
def zError(next, code):
    return next(code) + b", alas"
)");
    EXPECT(crc32(0, as_bytes(secret_in_safe()), 6) == upper);
    compart::safe_vector<Bytef> packed(10);
    uLongf size = packed.size();
    EXPECT(compress(packed.data(), &size, as_bytes("abc"), 3) == Z_OK && size == 3 && packed[0] == 'c');
    const char* text = zError(Z_DATA_ERROR);
    repairs().revert("fix");
    EXPECT(std::string_view{text} == "data error, alas" && crc32(0, as_bytes("attack"), 6) != upper &&
           unload_waits_for().empty());
  }));
}

TEST_CASE("a Python patch reads a struct by field, and what it keeps stays valid", "[any][python]") {
  const ending end = in_child([] {
    const bytes packed = deflated({'a', 'b', 'c'});
    must_apply(R"(
kept = []
@compart.patch
def inflate(next, stream, flush):
    output = stream.next_out
    assert len(stream.next_in) == stream.avail_in and len(output) == stream.avail_out
    result = next(stream, flush)
    output[:3] = bytes(output[:3]).upper()
    stream.next_out[:1] = b"!"
    stream.next_out, stream.avail_out = stream.next_out[1:], stream.avail_out - 1
    kept.extend([memoryview(output)[:4], stream, next])
    return result

@compart.patch
def compressBound(next, size):
    view, stream, old_next = kept
    print(bytes(view), stream.total_out)
    view[0] = 0
    for misuse in (lambda: old_next(stream, 0), lambda: stream.msg):
        try:
            misuse()
        except ValueError as error:
            print(error)
    return 0
)");
    bytes text(10);
    z_stream stream{};
    EXPECT(inflate_all(packed, text, stream) == Z_STREAM_END && stream.next_out == &text[4] &&
           stream.avail_out == 6);
    compressBound(0);
    EXPECT(std::string(text.begin(), text.begin() + 4) == "ABC!");
  });
  check_passed(end);
  CHECK(end.output ==
        "b'ABC!' 3\nnext works only until its call returns\nmsg was not read before the call returned\n");
}

TEST_CASE("the library keeps what a Python patch gave it", "[any][python]") {
  check_passed(in_child([] {
    const auto packed_with = [](const std::string& prefix) {
      const std::string text = "the quick brown fox jumps over the lazy dog";
      bytes packed(100);
      ZSTD_CCtx* context = ZSTD_createCCtx();
      ZSTD_CCtx_refPrefix(context, prefix.data(), prefix.size());
      packed.resize(ZSTD_compress2(context, packed.data(), packed.size(), text.data(), text.size()));
      ZSTD_freeCCtx(context);
      return packed;
    };
    const bytes expected =
        packed_with(std::string(200'000, ' ') + "the quick brown fox jumps over the lazy dog");
    EXPECT(expected != packed_with("none"));
    must_apply(R"(
@compart.patch
def ZSTD_CCtx_refPrefix(next, context, prefix, size):
    prefix = b"the quick brown fox jumps over the lazy dog".rjust(200_043)
    return next(context, prefix, len(prefix))

@compart.patch
def ZSTD_compress2(next, *arguments):
    litter = [bytes([1]) * 200_043 for _ in range(10)]
    return next(*arguments)
)");
    EXPECT(packed_with("none") == expected);
  }));
}

TEST_CASE("an exception in a Python patch is logged, and fails that call", "[any][python]") {
  const ending end = in_child([] {
    const uLong sum = crc32(0, as_bytes("abc"), 3);
    const bytes packed = deflated(sample_text(100));
    must_apply(R"(
@compart.patch
def inflate(next, stream, flush):
    if stream.avail_out == 100:
        raise SystemExit("no\nmore")
    if stream.avail_out == 101:
        stream.avail_out += 1
    return next(stream, flush)

@compart.patch
def crc32(next, crc, data, size):
    return next(crc, data, size + 1)

@compart.patch
def inflateSetDictionary(next, *arguments):
    return None
)");
    z_stream stream{};
    for (const std::size_t room : {100U, 101U, 102U}) {
      bytes text(room);
      EXPECT(inflate_all(packed, text, stream) == (room == 102 ? Z_STREAM_END : Z_DATA_ERROR));
    }
    EXPECT(crc32(0, as_bytes("abc"), 3) == sum && inflateSetDictionary(nullptr, nullptr, 0) == Z_DATA_ERROR);
  });
  check_passed(end);
  INFO(end.output);
  CHECK(end.says(
      R"(compart: "fix.py" raised SystemExit in line 6: "no\nmore" for zlib:inflate. The call fails.)"));
  CHECK(end.says("the field next_out has 101 bytes, but its length says 102"));
  CHECK(
      end.says("argument 1 has 3 bytes, but its length says 4\" for zlib:crc32. That function cannot fail"));
  CHECK(end.says("the result must be an int"));
}

TEST_CASE("a bad Python patch is refused with its cause, and one from Windows works", "[once][python]") {
  check_passed(in_child([] {
    const auto patch_of = [](const std::string& name) {
      return "import compart\n@compart.patch\ndef " + name + "(next, size):\n    return 5\n";
    };
    EXPECT(holds(apply_python("import compart\n\ndef broken(:\n"), "SyntaxError") &&
           holds(apply_python("\n\n1 +"), "line 3"));
    EXPECT(holds(apply_python(patch_of("compressBound") + "1 / 0"), "ZeroDivisionError in line 5"));
    EXPECT(holds(apply_python(""), "no function with @compart.patch") &&
           holds(apply_python({"a\0b", 3}), "null bytes"));
    EXPECT(holds(apply_python(patch_of("compressBound") + patch_of("absent")),
                 "\"absent\", which this process does not wrap"));
    EXPECT(holds(apply_python(patch_of("compressBound") + patch_of("ZSTD_compressBound")),
                 "both zlib and zstd"));
    EXPECT(holds(apply_python(patch_of("png_read_info")), "longjmp"));
    EXPECT(holds(apply_python(patch_of("compressBound") + "compart.versions('0.1', '0.2')", "other"),
                 "skipped: it is for zlib 0.1,0.2"));
    EXPECT(compressBound(0) == 13);
    EXPECT(apply_python("\xEF\xBB\xBF# caf\xC3\xA9\r\n" +
                        with_replaced(patch_of("compressBound"), "\n", "\r\n") + "\r\n") == "applied" &&
           compressBound(0) == 5);
  }));
  const ending end = in_child([] { fmt::print("{}", apply_python("")); }, {"COMPART_HELPER_DIR=/absent"});
  CHECK(end.says("the Python plug-in cannot be loaded: /absent/compart-python.so"));
}

TEST_CASE("Python patches change under threads, pass a callback's exception on, and survive a fork",
          "[python]") {
  check_passed(in_child([] {
    const std::string source = R"(
@compart.patch
def faulty_visit(next, *arguments):
    return next(*arguments) + 100
)";
    must_apply(source);
    std::vector<std::jthread> callers(3);
    for (std::jthread& caller : callers) {
      caller = std::jthread{[](const std::stop_token& stop) {
        while (!stop.stop_requested())
          EXPECT(faulty_visit([](void*, const char*, std::size_t) { return 1; }, nullptr, secret_in_safe(),
                              5) == 102);
      }};
    }
    for (int round = 0; round < 20; ++round) must_apply(source + "#" + std::to_string(round));
    const auto throwing = [](void*, const char*, std::size_t) -> int { throw 7; };
    const pid_t child = fork();
    try {
      faulty_visit(throwing, nullptr, "", 0);
    } catch (int) {
      if (child == 0) _exit(0);
      int status = 1;
      return EXPECT(waitpid(child, &status, 0) == child && status == 0);
    }
    EXPECT(false);
  }));
}

TEST_CASE("the example in Python stops a bomb", "[once][python]") {
  check_passed(in_child([] {
    EXPECT(apply_python(file_content(SOURCE_DIR "/examples/patches/in_python.py")) == "applied");
    bytes text(1'000'000);
    z_stream stream{};
    EXPECT(inflate_all(deflated(text), text, stream) == Z_DATA_ERROR &&
           std::string_view{stream.msg} == "this looks like a bomb");
    EXPECT(inflate_all(deflated(sample_text(50'000)), text, stream) == Z_STREAM_END);
  }));
}
