// After a violation, new handles get a fresh copy of the library, and the old one goes when its handles have.

#include <compart/zlib.hpp>
#include <compart/zstd.hpp>
#include <thread>

#include "roaming.hpp"
#include "support/patches.hpp"
#include "support/sample_text.hpp"

namespace recovery {

void violate() { EXPECT(roaming_try(roaming_write, number_of(&failing)) == -1); }

TEST_CASE("old handles finish in the copy that had the violation, and new ones get a fresh one", "[sealed]") {
  check_passed(in_child(
      [] {
        roaming_box *bad = roaming_open(), *old = roaming_open();
        EXPECT(counts_from_one() && roaming_use(old, 0) == 1);
        const long mappings = mapping_count();
        EXPECT(roaming_use(bad, number_of(&failing)) == -1 && compart::is_poisoned(bad) &&
               !compart::is_poisoned(old));
        roaming_box* fresh = roaming_open();
        EXPECT(roaming_count() == 1 && roaming_use(old, 0) == 2 && roaming_use(fresh, 0) == 1);
        const long with_two_copies = mapping_count();
        EXPECT(retired_copies_of("roaming") == 1 && with_two_copies > mappings + 10);
        // The poisoned one does not keep it.
        EXPECT(roaming_close(old) == 0 && retired_copies_of("roaming") == 0);
        // A sanitizer's malloc keeps the mappings that it has made meanwhile.
        EXPECT(mapping_count() < with_two_copies &&
               (compart::detail::os::has_address_sanitizer() || mapping_count() < mappings + 10));
        EXPECT(roaming_close(bad) == -1 && roaming_close(fresh) == 0 && compart::stats().violations == 1);
      },
      failing));
}

TEST_CASE("a call with handles of two copies fails, and says why", "[sealed]") {
  const ending end = in_child(
      [] {
        roaming_box* old = roaming_open();
        violate();
        roaming_box* fresh = roaming_open();
        EXPECT(roaming_compare(old, fresh) == -1 && roaming_close(old) == 0 && roaming_close(fresh) == 0);
      },
      failing);
  check_passed(end);
  CHECK(end.says("roaming_compare fails: a violation came between the making of its handles"));
}

TEST_CASE("a dictionary serves the contexts of every copy, and keeps only its own", "[sealed]") {
  check_passed(in_child(
      [] {
        const bytes text = sample_text(5'000);
        ZSTD_CDict* dictionary = ZSTD_createCDict(text.data(), text.size(), 3);
        const auto works_with = [&](ZSTD_CCtx* context) {
          bytes packed(100);
          return ZSTD_compress_usingCDict(context, packed.data(), packed.size(), text.data(), text.size(),
                                          dictionary) < 100;
        };
        ZSTD_CCtx* first = ZSTD_createCCtx();
        for (int round = 0; round < 5; ++round) {
          char packed[100];
          EXPECT(ZSTD_isError(ZSTD_compress(packed, sizeof packed, unreadable(), 1'000, 1)) != 0);
          ZSTD_CCtx* context = ZSTD_createCCtx();
          EXPECT(works_with(context) && works_with(first) && works_with(context));
          ZSTD_freeCCtx(context);
        }
        EXPECT(compart::stats().violations == 5 && retired_copies_of("zstd") == 1);
        ZSTD_freeCCtx(first);
        ZSTD_freeCDict(dictionary);
        EXPECT(retired_copies_of("zstd") == 0);
      },
      failing));
}

TEST_CASE("a fresh copy has the patches and upgrades, and a later patch reaches the old copy too",
          "[sealed]") {
  check_passed(in_child(
      [] {
        repairs().apply(upgrade_of("zlib", file_of("libz.so.1")));
        apply_as("under", "plus_one");
        z_stream old{};
        EXPECT(deflateInit(&old, 1) == Z_OK && compressBound(0) == 14);
        const uLong bound = deflateBound(&old, 0);
        Bytef packed[100];
        uLongf size = sizeof packed;
        EXPECT(compress(packed, &size, unreadable(), 1'000) != Z_OK && retired_copies_of("zlib") == 1);
        EXPECT(compressBound(0) == 14 && is_mapped("new"));
        apply_as("bound", "roomy");
        EXPECT(deflateBound(&old, 0) == bound + 1'000);
        repairs().revert("bound");
        EXPECT(deflateBound(&old, 0) == bound && deflateEnd(&old) == Z_OK &&
               compart::stats().violations == 1);
      },
      failing));
}

TEST_CASE("a lock that a failed call held fails the next call, and does not hang it", "[sealed]") {
  const ending end = in_child(
      [] {
        roaming_box *bad = roaming_open(), *old = roaming_open();
        EXPECT(roaming_use_locked(bad, number_of(&failing)) == -1 && roaming_use_locked(old, 0) == -1);
        roaming_box* fresh = roaming_open();
        EXPECT(roaming_use_locked(fresh, 0) == 1);
        for (roaming_box* each : {bad, old, fresh}) roaming_close(each);
      },
      failing);
  check_passed(end);
  CHECK(end.says("it waits for a lock or a thread that an earlier violation left behind"));
}

TEST_CASE("no more than 64 copies are kept, however many handles hold one", "[sealed]") {
  const ending end = in_child(
      [] {
        std::vector<roaming_box*> kept;
        for (int round = 0; round < 300; ++round) {
          kept.push_back(roaming_open());
          violate();
        }
        EXPECT(retired_copies_of("roaming") == 64 && compart::is_poisoned(kept.front()) &&
               roaming_use(kept.back(), 0) == 1);
        std::ranges::for_each(kept, roaming_close);
        EXPECT(retired_copies_of("roaming") == 0);
      },
      failing);
  check_passed(end);
  CHECK(end.says("so the oldest one's are poisoned"));
}

// COMPART_TEST_VIOLATIONS=N makes more than usual; tests/matrix makes 100,000.
TEST_CASE("violations in a row lose no good call of other threads, under a timer, and memory is flat",
          "[sealed][memory][signals]") {
  const ending end = in_child(
      [] {
        const char* asked = std::getenv("COMPART_TEST_VIOLATIONS");
        const int total = asked != nullptr ? std::stoi(asked) : 300;
        static std::atomic<long> ticks, good_calls;
        // Not SIGALRM, whose timer watches for a hang.
        (void)std::signal(SIGUSR1, [](int) { ++ticks; });
        sigevent event{};
        event.sigev_signo = SIGUSR1;
        timer_t timer{};
        const itimerspec often{{0, 1'000'000}, {0, 1'000'000}};
        EXPECT(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
               timer_settime(timer, 0, &often, nullptr) == 0);

        const auto keep_calling = [](const std::stop_token& stop) {
          for (; !stop.stop_requested(); good_calls += 23) {
            roaming_box* box = roaming_open();
            for (int use = 1; use <= 20; ++use) EXPECT(roaming_use(box, 0) == use);
            EXPECT(roaming_seconds() > 0 && roaming_close(box) == 0);
          }
        };
        const auto storm = [&](int rounds) {
          const std::jthread first{keep_calling}, second{keep_calling};
          for (int round = 0; round < rounds; ++round) {
            roaming_box* box = roaming_open();
            EXPECT(roaming_use(box, number_of(&total)) == -1 && roaming_close(box) == -1);
            if (round % 100 == 0) note_progress();
          }
        };
        // A copy takes nearly 2 MiB, and the last violation may or may not have been followed by one.
        const auto have_fresh_copy = [] { EXPECT(roaming_seconds() > 0); };
        storm(100);
        have_fresh_copy();
        const long resident = process_status("VmRSS"), descriptors = descriptor_count(),
                   mappings = mapping_count();
        storm(total);
        have_fresh_copy();
        fmt::print("{} violations, {} good calls, {} signals, {} KiB more\n", total, good_calls.load(),
                   ticks.load(), process_status("VmRSS") - resident);
        EXPECT(compart::stats().violations == static_cast<std::uint64_t>(total) + 100 && good_calls > 0 &&
               ticks > total / 10);
        EXPECT(process_status("VmRSS") - resident < 2'048 && descriptor_count() == descriptors &&
               mapping_count() - mappings < 80 && retired_copies_of("roaming") == 0);
      },
      failing);
  check_passed(end);
  if (std::getenv("COMPART_TEST_VIOLATIONS") != nullptr)
    WARN(end.output.substr(end.output.rfind('\n', end.output.size() - 2) + 1));
}

}  // namespace recovery
