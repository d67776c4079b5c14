#include <sys/wait.h>

#include <compart/switch_backend.hpp>
#include <compart/zero_copy.hpp>
#include <compart/zlib.hpp>
#include <compart/zstd.hpp>
#include <thread>

#include "support/helpers.hpp"
#include "support/hostile.hpp"
#include "support/patches.hpp"
#include "support/sample_text.hpp"
#include "support/waiting.hpp"

namespace {

constexpr uLong sum_of_a = 0xE8B7BE43;
uLong checksum_of_a() { return crc32(0, reinterpret_cast<const Bytef*>("a"), 1); }

bool has_ended(pid_t process) {
  const std::string status = file_of_process(process, "status");
  return status.empty() || status.find("State:\tZ") != std::string::npos;
}

void kill_helper_of(const std::string& library) {
  const pid_t helper = helpers_of(library).back();
  kill(helper, SIGKILL);
  while (!has_ended(helper)) std::this_thread::yield();
}

long ticks_of(pid_t process) {
  std::istringstream fields{file_of_process(process, "stat")};
  const std::vector<std::string> all{std::istream_iterator<std::string>{fields}, {}};
  return std::stol(all.at(13)) + std::stol(all.at(14));
}

}  // namespace

TEST_CASE("a helper's death poisons its handles, and the next has the same patches and upgrades",
          "[helper]") {
  const ending end = in_child(
      [] {
        repairs().apply(upgrade_of("zlib", file_of("libz.so.1")));
        apply_as("under", "plus_one");
        apply_as("over", "tenfold");
        z_stream stream{};
        EXPECT(inflateInit(&stream) == Z_OK && compressBound(0) == 140);
        kill_helper_of("zlib");
        EXPECT(compressBound(0) == 140 && is_mapped("new") && compart::stats().violations == 1);
        EXPECT(compart::is_poisoned(&stream) && inflateReset(&stream) == Z_STREAM_ERROR &&
               inflateEnd(&stream) == Z_OK);
        EXPECT(inflateInit(&stream) == Z_OK && inflateEnd(&stream) == Z_OK &&
               compart::stats().violations == 1);
      },
      in_helper);
  check_passed(end);
  CHECK(end.output.starts_with("compart: violation in zlib:compressBound: its helper was killed by SIGKILL"));
}

TEST_CASE("a dictionary outlives its helper", "[helper]") {
  check_passed(in_child(
      [](int by_reference) {
        const bytes text = sample_text(5'000);
        ZSTD_CDict* dictionary = (by_reference != 0 ? ZSTD_createCDict_byReference : ZSTD_createCDict)(
            text.data(), text.size(), 3);
        for (int round = 0; round < 3; ++round) {
          bytes packed(100);
          ZSTD_CCtx* context = ZSTD_createCCtx();
          EXPECT(ZSTD_compress_usingCDict(context, packed.data(), packed.size(), text.data(), text.size(),
                                          dictionary) < 100);
          ZSTD_freeCCtx(context);
          kill_helper_of("zstd");
        }
        ZSTD_freeCDict(dictionary);
      },
      GENERATE(0, 1), in_helper));
}

TEST_CASE("1,000 kills under load lose only what was in that helper, and leave nothing behind",
          "[helper][memory]") {
  check_passed(in_child(
      [] {
        static const bytes text = sample_text(3'000);
        static bytes packed(4'000);
        uLongf size = packed.size();
        EXPECT(compress(packed.data(), &size, text.data(), text.size()) == Z_OK);
        static std::atomic<long> whole, lost;
        const auto inflate_once = [] {
          bytes back(text.size());
          z_stream stream{};
          stream.next_in = packed.data(), stream.avail_in = static_cast<uInt>(packed.size());
          stream.next_out = back.data(), stream.avail_out = static_cast<uInt>(back.size());
          const bool began = inflateInit(&stream) == Z_OK,
                     ended = began && inflate(&stream, Z_FINISH) == Z_STREAM_END;
          EXPECT(ended ? back == text : !began || compart::is_poisoned(&stream));
          ++(ended ? whole : lost);
          inflateEnd(&stream);
          EXPECT(checksum_of_a() == sum_of_a);
        };
        hostile_handle* elsewhere = hostile_make([](void*) { return 1; }, nullptr);
        const auto kill_under_load = [&](int kills) {
          std::vector<std::jthread> callers(3);
          for (std::jthread& each : callers)
            each = std::jthread{[&](const std::stop_token& stop) {
              while (!stop.stop_requested()) inflate_once();
            }};
          for (; kills != 0; --kills) {
            const long before = whole;
            EXPECT(comes_true([&] { return whole >= before + 4 && !helpers_of("zlib").empty(); }));
            kill_helper_of("zlib");
          }
          callers.clear();
          inflate_once();
        };
        kill_under_load(20);
        const long mappings = mapping_count(), descriptors = descriptor_count();
        kill_under_load(1'000);
        fmt::print(stderr, "{} violations, {} streams lost\n", compart::stats("zlib").violations,
                   lost.load());
        EXPECT(compart::stats("zlib").violations == 1'020 && lost > 0 && lost <= 3 * 1'020);
        EXPECT(hostile_visit_first(elsewhere, 0) == 1 && hostile_free(elsewhere) == 0);
        EXPECT(mapping_count() - mappings < 10 && descriptor_count() == descriptors &&
               waitpid(-1, nullptr, WNOHANG) == 0);
      },
      in_helper));
}

TEST_CASE(
    "a helper ends with its parent, even in the middle of a call, and not with the thread that started it",
    "[helper]") {
  const ending end = in_child(
      [] {
        std::thread{[] { EXPECT(hostile_spin(0) == 1); }}.join();
        EXPECT(hostile_spin(20) == 1 && compart::stats().violations == 0);
        fmt::print("{}", helpers_of("hostile").at(0));
        ualarm(50'000, 0);
        hostile_spin(-1);
      },
      in_helper);
  REQUIRE(end.signal == SIGALRM);
  CHECK(comes_true([&] { return has_ended(std::stoi(end.output)); }));
}

TEST_CASE("an idle helper uses no CPU, one core is enough, and threads call side by side", "[helper]") {
  check_passed(in_child(
      [] {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(static_cast<std::size_t>(sched_getcpu()), &one);
        sched_setaffinity(0, sizeof one, &one);
        // The second call can return only while the first is in the library.
        int ends[2];
        EXPECT(pipe(ends) == 0);
        gzFile reading = gzdopen(ends[0], "r"), writing = gzdopen(ends[1], "w");
        std::thread reader{[&] { EXPECT(gzgetc(reading) == 'x' && gzclose(reading) == Z_OK); }};
        EXPECT(comes_true(other_threads_are_blocked));
        EXPECT(gzputc(writing, 'x') == 'x' && gzclose(writing) == Z_OK);
        reader.join();
      },
      in_helper));
  CHECK(checksum_of_a() == sum_of_a);
  const pid_t helper = helpers_of("zlib").at(0);
  const long before = ticks_of(helper);
  std::this_thread::sleep_for(std::chrono::milliseconds{300});  // the idle time
  CHECK(ticks_of(helper) - before <= 1);
}

TEST_CASE("zero-copy buffers are not copied, and a forked child has its own", "[helper][fork]") {
  check_passed(in_child(
      [] {
        const bytes text = sample_text(100'000);
        compart::zero_copy_vector<Bytef> input{text.begin(), text.end()}, packed(110'000);
        uLongf size = packed.size();
        EXPECT(compress(packed.data(), &size, input.data(), input.size()) == Z_OK &&
               compart::stats().bytes_copied <= 2 * sizeof size);
        z_stream stream{};
        EXPECT(inflateInit(&stream) == Z_OK);
        if (int status = 1; fork() != 0) {
          EXPECT(wait(&status) > 0 && status == 0 && input[0] == text[0] && inflateEnd(&stream) == Z_OK &&
                 compart::stats().violations == 0);
          return;
        }
        input.assign(input.size(), 0);
        uLongf room = input.size();
        EXPECT(uncompress(input.data(), &room, packed.data(), size) == Z_OK &&
               std::ranges::equal(input, text) && compart::is_poisoned(&stream));
        ++input[0];
        _exit(0);
      },
      in_helper));
  check_passed(in_child([] { EXPECT(crc32(0, compart::zero_copy_vector<Bytef>{'a'}.data(), 1) == sum_of_a); },
                        unprotected));
}

TEST_CASE("a large input is copied to a helper once, however small the output buffer",
          "[helper][also_sealed]") {
  bytes input(std::size_t{4} << 20, 'a'), output(16 << 10);
  z_stream stream{};
  deflateInit(&stream, Z_NO_COMPRESSION);
  stream.next_in = input.data(), stream.avail_in = static_cast<uInt>(input.size());
  const auto before = compart::stats().bytes_copied;
  do stream.next_out = output.data(), stream.avail_out = static_cast<uInt>(output.size());
  while (deflate(&stream, Z_FINISH) == Z_OK);
  CHECK(compart::stats().bytes_copied - before < 3 * input.size());
  CHECK(deflateEnd(&stream) == Z_OK);
}

TEST_CASE("zstd's stable buffers work in a helper, from SAFE too", "[helper][also_sealed]") {
  const bytes text = sample_text(300'000, 3);
  bytes packed(ZSTD_compressBound(text.size()));
  packed.resize(ZSTD_compress(packed.data(), packed.size(), text.data(), text.size(), 1));
  compart::safe_vector<unsigned char> back(text.size());
  ZSTD_DCtx* context = ZSTD_createDCtx();
  ZSTD_DCtx_setParameter(context, ZSTD_d_stableOutBuffer, 1);
  ZSTD_outBuffer output{back.data(), back.size(), 0};
  ZSTD_inBuffer input{packed.data(), packed.size() / 2, 0};
  ZSTD_decompressStream(context, &output, &input);
  input.size = packed.size();
  CHECK(ZSTD_decompressStream(context, &output, &input) == 0);
  CHECK(std::ranges::equal(back, text));
  ZSTD_freeDCtx(context);
}

TEST_CASE("a running process moves a library's new handles to a helper, and back", "[in_process]") {
  check_passed(in_child([] {
    apply_as("ten", "tenfold");
    z_stream old{}, moved{};
    EXPECT(inflateInit(&old) == Z_OK && helpers_of().empty());
    compart::switch_backend("zlib", "process");
    EXPECT(inflateInit(&moved) == Z_OK && compressBound(0) == 130 && helpers_of("zlib").size() == 1);
    compart::switch_backend("zlib", compart::backend_name());
    EXPECT(inflateReset(&old) == Z_OK && inflateReset(&moved) == Z_OK && inflateEnd(&old) == Z_OK);
    const pid_t helper = helpers_of("zlib").at(0);
    EXPECT(inflateEnd(&moved) == Z_OK && helpers_of().empty() && has_ended(helper) &&
           compressBound(0) == 130);
  }));
}

TEST_CASE("where no helper can start, the program stops and says why", "[once]") {
  const auto start = [] { checksum_of_a(); };
  check_refused(in_child(start, {"COMPART_BACKEND=process", "COMPART_HELPER_DIR=/absent"}),
                "\"/absent/compart-host\" cannot be read (ENOENT)");
  check_passed(in_child([] { EXPECT(compart::backend_name() == "mprotect"); },
                        {"COMPART_BACKEND=process,mprotect", "COMPART_HELPER_DIR=/absent"}));
  const temporary_folder folder;
  std::filesystem::create_symlink(compart::detail::helper_path("compart-remote.so").c_str(),
                                  folder / "compart-remote.so");
  std::filesystem::create_symlink("/bin/true", folder / "compart-host");
  check_refused(in_child(start, {"COMPART_ZLIB_BACKEND=process", "COMPART_HELPER_DIR=" + folder / ""}),
                "zlib is set to run in a helper process, but a helper cannot be confined");
  check_refused(in_child(start, {"COMPART_TIME_LIMIT=1s"}),
                "COMPART_TIME_LIMIT has the unknown value \"1s\"");
}
