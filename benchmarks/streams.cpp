// Whole streams through 16 KiB input and output buffers, over the plain library.

#include <compart/zero_copy.hpp>
#include <compart/zlib.hpp>
#include <compart/zstd.hpp>
#include <cstring>
#include <span>
#include <stdexcept>
#include <thread>

#include "paired.hpp"
#include "support/plain.hpp"
#include "support/sample_text.hpp"

namespace bench {
namespace {

using bytes = std::vector<unsigned char>;
constexpr std::size_t chunk_size = std::size_t{16} << 10;

struct buffers {
  unsigned char input[chunk_size], output[chunk_size];
};

// Each piece is copied into the input buffer first, as a read from a file would do. `step` drains it.
template <class Step>
void feed(const bytes& source, buffers& chunks, Step step) {
  for (std::size_t done = 0; done < source.size(); done += chunk_size) {
    const std::size_t size = std::min(chunk_size, source.size() - done);
    std::memcpy(chunks.input, source.data() + done, size);
    step(size, done + size == source.size());
  }
}

void require(bool finished) {
  if (!finished) throw std::runtime_error{"a stream did not end"};
}

const bytes& text() {
  static const bytes sample = support::sample_text(std::size_t{1} << 20, 1);
  return sample;
}

void run_zlib(z_stream& stream, decltype(inflate)* process, bool finish, const bytes& source,
              buffers& chunks) {
  int status = Z_OK;
  feed(source, chunks, [&](std::size_t size, bool last) {
    stream.next_in = chunks.input;
    stream.avail_in = static_cast<uInt>(size);
    do {
      stream.next_out = chunks.output;
      stream.avail_out = chunk_size;
      status = process(&stream, finish && last ? Z_FINISH : Z_NO_FLUSH);
    } while (stream.avail_out == 0 && status == Z_OK);
  });
  require(status == Z_STREAM_END);
}

double time_inflate(bool wrapped, buffers& chunks) {
  static const bytes packed = [] {
    bytes result(compressBound(text().size()));
    uLongf size = result.size();
    compress(result.data(), &size, text().data(), text().size());
    result.resize(size);
    return result;
  }();
  return seconds([&] {
    z_stream stream{};
    ZLIB(wrapped, inflateInit_)(&stream, ZLIB_VERSION, sizeof stream);
    run_zlib(stream, ZLIB(wrapped, inflate), false, packed, chunks);
    ZLIB(wrapped, inflateEnd)(&stream);
  });
}

double time_deflate(bool wrapped, buffers& chunks) {
  static const bytes part{text().begin(), text().begin() + (256 << 10)};
  return seconds([&] {
    z_stream stream{};
    ZLIB(wrapped, deflateInit_)(&stream, Z_DEFAULT_COMPRESSION, ZLIB_VERSION, sizeof stream);
    run_zlib(stream, ZLIB(wrapped, deflate), true, part, chunks);
    ZLIB(wrapped, deflateEnd)(&stream);
  });
}

double time_zstd_compress(bool wrapped, buffers& chunks) {
  static ZSTD_CCtx* const contexts[] = {PLAIN_ZSTD(ZSTD_createCCtx)(), ZSTD_createCCtx()};
  ZSTD_CCtx* const context = contexts[wrapped ? 1 : 0];
  auto* const process = ZSTD(wrapped, ZSTD_compressStream2);
  return seconds([&] {
    std::size_t left = 0;
    feed(text(), chunks, [&](std::size_t size, bool last) {
      ZSTD_inBuffer input{chunks.input, size, 0};
      do {
        ZSTD_outBuffer output{chunks.output, chunk_size, 0};
        left = process(context, &output, &input, last ? ZSTD_e_end : ZSTD_e_continue);
      } while (last ? left != 0 : input.pos != input.size);
    });
    require(left == 0);
  });
}

double time_zstd_decompress(bool wrapped, buffers& chunks) {
  static ZSTD_DCtx* const contexts[] = {PLAIN_ZSTD(ZSTD_createDCtx)(), ZSTD_createDCtx()};
  ZSTD_DCtx* const context = contexts[wrapped ? 1 : 0];
  static const bytes packed = [] {
    bytes result(ZSTD_compressBound(text().size()));
    result.resize(
        ZSTD_compress(result.data(), result.size(), text().data(), text().size(), ZSTD_CLEVEL_DEFAULT));
    return result;
  }();
  auto* const process = ZSTD(wrapped, ZSTD_decompressStream);
  return seconds([&] {
    std::size_t left = 0;
    feed(packed, chunks, [&](std::size_t size, bool /*last*/) {
      for (ZSTD_inBuffer input{chunks.input, size, 0}; input.pos != input.size;) {
        ZSTD_outBuffer output{chunks.output, chunk_size, 0};
        left = process(context, &output, &input);
      }
    });
    require(left == 0);
  });
}

struct stream_case {
  const char* name;
  double (*time)(bool wrapped, buffers& chunks);
  bool is_zlib;
};

double time_fairly(decltype(stream_case::time) time, bool wrapped, buffers& chunks) {
  return compart::backend_name() == "process" ? mean_on_two_cores([&] { return time(wrapped, chunks); })
                                              : time(wrapped, chunks);
}

void add_stream_case(const stream_case& stream, bool in_safe, double target) {
  add(std::string{stream.name} + (in_safe ? ", buffers in SAFE" : "") + " / plain", 400,
      [=](benchmark::State& state) {
        const compart::safe_vector<char> secrets(std::size_t{2} << 20, 1);
        const auto shared = std::make_unique<buffers>();
        const auto safe = compart::make_safe<buffers>();
        compare(
            state, target, [&] { return time_fairly(stream.time, true, in_safe ? *safe : *shared); },
            [&] { return time_fairly(stream.time, false, *shared); });
      });
}

// A thread for each core, which stays there and computes.
class busy_cores {
 public:
  busy_cores() {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (std::size_t core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &allowed)) threads_.emplace_back(compute, core);
    }
  }

 private:
  static void compute(const std::stop_token& end, std::size_t core) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    sched_setaffinity(0, sizeof one, &one);
    while (!end.stop_requested()) {
    }
  }

  std::vector<std::jthread> threads_;
};

void add_inflate_cases_of_helpers(setup now) {
  add("inflate, zero-copy buffers / plain", 400, [=](benchmark::State& state) {
    compart::zero_copy_vector<buffers> shared(1);
    const auto own = std::make_unique<buffers>();
    compare(
        state, now.one_core ? no_target : 1.10, [&] { return time_fairly(time_inflate, true, shared[0]); },
        [&] { return time_fairly(time_inflate, false, *own); });
  });
  if (!now.one_core) {
    add("inflate, all cores busy / plain", 41, [](benchmark::State& state) {
      const auto own = std::make_unique<buffers>();
      const busy_cores others;
      // Long enough to span many of the scheduler's time slices.
      const auto time = [&](bool wrapped) { return seconds_each(40, [&] { time_inflate(wrapped, *own); }); };
      compare(
          state, 1.4, [&] { return time(true); }, [&] { return time(false); });
    });
  }
  add("inflate, CPU time with the helper's / plain", 100, [](benchmark::State& state) {
    const auto own = std::make_unique<buffers>();
    const auto cpu_time = [&](bool wrapped) {
      return cpu_seconds_with_helper([&] { time_inflate(wrapped, *own); });
    };
    compare(
        state, no_target, [&] { return cpu_time(true); }, [&] { return cpu_time(false); });
  });
}

}  // namespace

void add_stream_cases(setup now) {
  if (now.helpers) add_inflate_cases_of_helpers(now);
  for (const stream_case& stream : {stream_case{"inflate", time_inflate, true},
                                    {"deflate", time_deflate, true},
                                    {"zstd decompress", time_zstd_decompress, false},
                                    {"zstd compress", time_zstd_compress, false}}) {
    if (now.helpers) {
      add_stream_case(stream, false, stream.time != time_inflate ? no_target : now.one_core ? 1.25 : 1.20);
    } else if (now.sealed) {
      add_stream_case(stream, false,
                      stream.time == time_inflate           ? 1.03
                      : stream.time == time_zstd_decompress ? 1.06
                                                            : no_target);
    } else if (now.calls_fail) {
      add_stream_case(stream, false, 1.10);
    } else if (now.keys) {
      add_stream_case(stream, false, 1.01);
      add_stream_case(stream, true, 1.10);
    } else {
      add_stream_case(stream, false, stream.is_zlib ? 1.08 : no_target);
    }
  }
}

}  // namespace bench
