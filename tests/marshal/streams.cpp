// What stays with a handle between calls.

#include <compart/zlib.hpp>
#include <compart/zstd.hpp>
#include <set>

#include "support/sample_text.hpp"
#include "support/test.hpp"

namespace {

const compart::detail::handle_record* record_of(const void* handle) {
  return compart::detail::find_handle(number_of(handle));
}

// Stored blocks, so that output follows input byte for byte.
struct draining {
  compart::safe_vector<Bytef> input = compart::safe_vector<Bytef>(std::size_t{4} << 20, 'a');
  bytes output = bytes(std::size_t{16} << 10);
  z_stream stream{};

  draining() {
    deflateInit(&stream, Z_NO_COMPRESSION);
    stream.next_in = input.data();
    stream.avail_in = static_cast<uInt>(input.size());
  }
  draining(const draining&) = delete;
  draining& operator=(const draining&) = delete;
  ~draining() { deflateEnd(&stream); }

  int step() {
    stream.next_out = output.data();
    stream.avail_out = static_cast<uInt>(output.size());
    return deflate(&stream, Z_FINISH);
  }
};

}  // namespace

TEST_CASE("a large input in SAFE is copied once, however small the output buffer") {
  draining job;
  std::set<const void*> copies;
  int calls = 0;
  for (; job.step() == Z_OK; ++calls) {
    const auto* pending = record_of(&job.stream)->pending_input;
    if (job.stream.avail_in > 64 << 10) REQUIRE(pending != nullptr);
    if (pending != nullptr) copies.insert(pending);
    if (pending != nullptr && calls != 0) REQUIRE(pending->is.carried_over);
  }
  CHECK(calls > 250);
  CHECK(copies.size() == 1);
  CHECK(record_of(&job.stream)->pending_input == nullptr);
}

TEST_CASE("input that changes just ahead of the library is copied again", "[any]") {
  draining job;
  job.step();
  std::fill_n(job.stream.next_in, job.stream.avail_in, 'b');
  for (int calls = 0; calls < 10; ++calls) job.step();
  CHECK(job.output[100] == 'b');
}

TEST_CASE("input that changes far ahead of the library is never used stale") {
  check_aborted(in_child([] {
                  draining job;
                  job.step();
                  job.input.back() = 'b';
                  job.output.resize(job.input.size() * 2);
                  job.step();
                }),
                "the library read stale input");
}

TEST_CASE("input and output may overlap in SAFE", "[any]") {
  const bytes text = sample_text(100'000, 3);
  bytes packed(ZSTD_compressBound(text.size()));
  packed.resize(ZSTD_compress(packed.data(), packed.size(), text.data(), text.size(), 1));
  compart::safe_vector<unsigned char> both(text.size() + (std::size_t{129} << 10));
  const unsigned char* frame = &*std::copy_backward(packed.begin(), packed.end(), both.end());
  REQUIRE(ZSTD_decompress(both.data(), both.size(), frame, packed.size()) == text.size());
  CHECK(std::equal(text.begin(), text.end(), both.begin()));
}

TEST_CASE("a handle in SHARED with buffers in SHARED needs no record, and one in SAFE leaves none",
          "[in_process]") {
  z_stream shared{};
  REQUIRE(inflateInit(&shared) == Z_OK);
  CHECK(record_of(&shared) == nullptr);
  inflateEnd(&shared);

  const auto safe = compart::make_safe<z_stream>();
  REQUIRE(inflateInit(safe.get()) == Z_OK);
  CHECK(record_of(safe.get()) != nullptr);
  inflateEnd(safe.get());
  CHECK(record_of(safe.get()) == nullptr);
  CHECK(inflateInit2(safe.get(), 99) == Z_STREAM_ERROR);
  CHECK(record_of(safe.get()) == nullptr);
}

TEST_CASE("a header that inflate has finished with may be freed") {
  const Bytef empty_gzip[] = {0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0};
  Bytef nothing[1];
  z_stream stream{};
  stream.next_in = const_cast<Bytef*>(empty_gzip);
  stream.next_out = nothing;
  auto header = compart::make_safe<gz_header>();
  REQUIRE(inflateInit2(&stream, 31) == Z_OK);
  REQUIRE(inflateGetHeader(&stream, header.get()) == Z_OK);
  stream.avail_in = 11;
  inflate(&stream, Z_NO_FLUSH);
  REQUIRE(header->done == 1);
  std::memset(header.get(), 0x55, sizeof(gz_header));
  stream.avail_in = 9;
  CHECK(inflate(&stream, Z_NO_FLUSH) == Z_STREAM_END);
  CHECK(header->done == 0x55555555);
  inflateEnd(&stream);
}

TEST_CASE("zstd's stable buffers work in SAFE too", "[any]") {
  const bytes text = sample_text(300'000, 3);
  bytes packed(ZSTD_compressBound(text.size())), shared(text.size());
  packed.resize(ZSTD_compress(packed.data(), packed.size(), text.data(), text.size(), 1));
  compart::safe_vector<unsigned char> safe(text.size());

  for (unsigned char* place : {shared.data(), safe.data()}) {
    ZSTD_DCtx* context = ZSTD_createDCtx();
    ZSTD_DCtx_setParameter(context, ZSTD_d_stableOutBuffer, 1);
    ZSTD_outBuffer output{place, text.size(), 0};
    ZSTD_inBuffer input{packed.data(), packed.size() / 2, 0};
    ZSTD_decompressStream(context, &output, &input);
    input.size = packed.size();
    CHECK(ZSTD_decompressStream(context, &output, &input) == 0);
    CHECK(std::equal(text.begin(), text.end(), place));
    ZSTD_freeDCtx(context);
  }
}
