// COMPART_ON_VIOLATION=fail with the system's zlib and zstd. Input that cannot be read makes them crash.

#include <fcntl.h>

#include <compart/zlib.hpp>
#include <compart/zstd.hpp>

#include "support/sample_text.hpp"
#include "support/test.hpp"

namespace {

int feed_unreadable(z_stream& stream, decltype(inflate)* process) {
  static Bytef output[100];
  stream.next_in = unreadable();
  stream.next_out = output;
  stream.avail_in = stream.avail_out = sizeof output;
  return process(&stream, Z_NO_FLUSH);
}

}  // namespace

TEST_CASE("a poisoned z_stream gives the error that callers expect, and can be ended or made anew") {
  check_passed(in_child(
      [](int in_safe) {
        z_stream shared{}, copy{};
        const auto safe = compart::make_safe<z_stream>();
        z_stream& stream = in_safe != 0 ? *safe : shared;
        EXPECT(inflateInit(&stream) == Z_OK && feed_unreadable(stream, inflate) == Z_DATA_ERROR);
        EXPECT(compart::is_poisoned(&stream) && stream.avail_in == 100 &&
               std::string_view{stream.msg}.starts_with("compart"));
        EXPECT(inflateReset(&stream) != Z_OK && inflateCopy(&copy, &stream) != Z_OK &&
               inflate(&stream, Z_FINISH) == Z_DATA_ERROR);
        EXPECT(inflateEnd(&stream) == Z_OK && !compart::is_poisoned(&stream) &&
               inflateEnd(&stream) == Z_STREAM_ERROR);
        EXPECT(deflateInit(&stream, 1) == Z_OK && feed_unreadable(stream, deflate) == Z_STREAM_ERROR);
        EXPECT(deflateInit(&stream, 1) == Z_OK && !compart::is_poisoned(&stream) &&
               deflateEnd(&stream) == Z_OK);
        EXPECT(compart::stats().violations == 2);
      },
      GENERATE(0, 1), failing));
}

TEST_CASE("a poisoned stream's blocks go back to the application's allocator") {
  check_passed(in_child(
      [](int in_safe) {
        struct pool {
          bool safe;
          int live = 0;
        } blocks{in_safe != 0};
        z_stream stream{};
        stream.opaque = &blocks;
        stream.zalloc = [](void* own, uInt count, uInt size) {
          ++static_cast<pool*>(own)->live;
          return static_cast<pool*>(own)->safe ? compart::safe_alloc(count * size)
                                               : std::malloc(count * size);
        };
        stream.zfree = [](void* own, void* block) {
          --static_cast<pool*>(own)->live;
          static_cast<pool*>(own)->safe ? compart::safe_free(block) : std::free(block);
        };
        EXPECT(deflateInit(&stream, 1) == Z_OK && feed_unreadable(stream, deflate) == Z_STREAM_ERROR &&
               blocks.live > 0);
        EXPECT(deflateEnd(&stream) == Z_DATA_ERROR && blocks.live == 0);
      },
      GENERATE(0, 1), failing));
}

TEST_CASE("a poisoned gzFile answers gzerror, and closing it closes its descriptor") {
  check_passed(in_child(
      [] {
        const int given = open("/dev/null", O_WRONLY), next = dup(given);
        close(next);
        for (gzFile file : {gzdopen(given, "w"), gzopen("/dev/null", "w")}) {
          int number = Z_OK;
          EXPECT(gzwrite(file, unreadable(), 10) == 0 && gzputs(file, "more") == -1 &&
                 gzprintf(file, "%d", 1) < 0 && gzgetc(file) == -1 && gzeof(file) == 0);
          gzclearerr(file);
          EXPECT(std::string_view{gzerror(file, &number)}.starts_with("compart") && number == Z_DATA_ERROR);
          EXPECT(gzclose(file) == Z_DATA_ERROR);
        }
        // The first backtrace opens a pipe, which may get a number that is free by then.
        struct stat reused {};
        EXPECT(fcntl(given, F_GETFD) == -1 && (fstat(next, &reused) == -1 || S_ISFIFO(reused.st_mode)));
      },
      failing));
}

TEST_CASE("poisoned zlib and zstd handles give their memory back", "[memory]") {
  check_passed(in_child(
      [] {
        const bytes text = sample_text(20'000, 1);
        bytes packed(30'000);
        const auto violate = [&](int rounds) {
          for (int round = 0; round < rounds; ++round) {
            z_stream stream{};
            EXPECT(deflateInit(&stream, 1) == Z_OK && feed_unreadable(stream, deflate) != Z_OK &&
                   deflateEnd(&stream) != Z_OK);
            ZSTD_CCtx* context = ZSTD_createCCtx();
            const auto compress_at = [&](const void* input) {
              return ZSTD_compress2(context, packed.data(), packed.size(), input, text.size());
            };
            EXPECT(ZSTD_isError(compress_at(text.data())) == 0 &&
                   ZSTD_isError(compress_at(unreadable())) != 0);
            EXPECT(ZSTD_isError(compress_at(text.data())) != 0 && ZSTD_freeCCtx(context) == 0);
            uLongf size = packed.size();
            EXPECT(compress(packed.data(), &size, unreadable(), 100) == Z_MEM_ERROR);
          }
        };
        violate(20);
        const long before = process_status("VmRSS");
        violate(500);
        EXPECT(process_status("VmRSS") - before < 4'096);
      },
      failing));
}

TEST_CASE("a poisoned handle with worker threads keeps its memory, since they may still use it") {
  check_passed(in_child(
      [] {
        const bytes text = sample_text(4 << 20, 1);
        bytes packed(text.size());
        for (int round = 0; round < 3; ++round) {
          ZSTD_CCtx* context = ZSTD_createCCtx();
          ZSTD_CCtx_setParameter(context, ZSTD_c_nbWorkers, 2);
          ZSTD_CCtx_setParameter(context, ZSTD_c_jobSize, 1 << 20);
          ZSTD_outBuffer output{packed.data(), packed.size(), 0};
          ZSTD_inBuffer good{text.data(), text.size(), 0}, bad{unreadable(), 100, 0};
          EXPECT(ZSTD_isError(ZSTD_compressStream2(context, &output, &good, ZSTD_e_continue)) == 0);
          while (ZSTD_isError(ZSTD_compressStream2(context, &output, &bad, ZSTD_e_continue)) == 0) {
          }
          EXPECT(compart::is_poisoned(context) && ZSTD_freeCCtx(context) == 0);
        }
        EXPECT(compart::stats().violations == 3);
      },
      failing));
}

TEST_CASE("a handle that is no handle fails its call, and is not written to") {
  check_passed(in_child(
      [] {
        EXPECT(gzputc(reinterpret_cast<gzFile>(unreadable()), 'x') == -1);
        EXPECT(gzputc(reinterpret_cast<gzFile>(secret_in_safe()), 'x') == -1 && secret_in_safe() == secret);
      },
      failing));
}
