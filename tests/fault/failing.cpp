// COMPART_ON_VIOLATION=fail, with a library that misbehaves on request.

#include <cfenv>
#include <compart/zlib.hpp>
#include <thread>

#include "support/faulty.hpp"
#include "support/test.hpp"

namespace {

using kind = compart::violation_kind;

struct heard {
  std::string call, description;
  kind what;
  compart::violation_action action;
  const void* address;
};

std::vector<heard>& listen() {
  static std::vector<heard> all;
  compart::on_violation([](const compart::violation& found) {
    all.push_back({fmt::format("{}:{}", found.library, found.function), std::string{found.description},
                   found.kind, found.action, found.address});
  });
  return all;
}

int ignore(void* /*user*/, const char* /*data*/, std::size_t /*size*/) { return 0; }

struct misdeed {
  const char* function;
  kind what;
  bool (*fails)();
  kind in_helper = what;  // where the C library or the kernel sees it first
};

const misdeed misdeeds[] = {
    {"faulty_peek", kind::safe_access, [] { return faulty_peek(number_of(secret_in_safe())) == -1; }},
    {"faulty_poke", kind::safe_access, [] { return faulty_poke(number_of(secret_in_safe()), 0) == -1; }},
    {"faulty_visit_then_peek", kind::safe_access,
     [] { return faulty_visit_then_peek(ignore, nullptr, number_of(secret_in_safe())) == -1; }},
    {"faulty_crash", kind::crash, [] { return faulty_crash(faulty_null) == -1; }},
    {"faulty_crash", kind::crash, [] { return faulty_crash(faulty_wild) == -1; }},
    {"faulty_crash", kind::crash, [] { return faulty_crash(faulty_trap) == -1; }},
    {"faulty_crash", kind::crash, [] { return faulty_crash(faulty_divide) == -1; }},
    {"faulty_crash", kind::crash, [] { return faulty_crash(faulty_smash) == -1; }},
    {"faulty_crash", kind::stack_overflow, [] { return faulty_crash(faulty_recurse) == -1; }},
    {"faulty_crash", kind::stack_overflow, [] { return faulty_crash(faulty_recurse_allocating) == -1; }},
    {"faulty_crash", kind::abort, [] { return faulty_crash(faulty_abort) == -1; }},
    {"faulty_crash", kind::abort, [] { return faulty_crash(faulty_assert) == -1; }},
    {"faulty_release", kind::crash, [] { return faulty_release(faulty_allocate(100) + 16) == -1; },
     kind::abort},
    {"faulty_release", kind::crash, [] { return faulty_release(number_of(secret_in_safe())) == -1; },
     kind::safe_access},
    {"faulty_release", kind::crash, [] { return faulty_release(number_of(unreadable() + 64)) == -1; }},
    {"faulty_text_at", kind::bad_result,
     [] { return faulty_text_at(number_of(secret_in_safe())) == nullptr; }},
    {"faulty_reader_at", kind::bad_result,
     [] { return faulty_reader_at(number_of(unreadable())) == nullptr; }, kind::crash},
    {"faulty_visit_at", kind::bad_result,
     [] { return faulty_visit_at(ignore, nullptr, 0, number_of(secret_in_safe())) == -1; }},
    {"faulty_checksum", kind::bad_result, [] { return faulty_checksum(number_of(secret_in_safe()), 4) == 0; },
     kind::safe_access},
    {"faulty_claim", kind::bad_result,
     [] {
       char text[] = "mine";
       return faulty_claim(text, 4, 5) == -1 && std::string_view{text} == "mine";
     }},
    {"faulty_tamper", kind::bad_result, [] {
       faulty_stream stream{};
       return faulty_tamper(&stream, faulty_move_message, number_of(secret_in_safe())) == -1 &&
              stream.message == nullptr;
     }}};

}  // namespace

TEST_CASE("in fail mode every kind of violation fails its call, and the next call works") {
  const int index = GENERATE(range(0, static_cast<int>(std::size(misdeeds))));
  INFO("misdeed " << index);
  const ending end = in_child(
      [](int which) {
        const std::vector<heard>& all = listen();
        std::fesetround(FE_UPWARD);
        for (int round = 0; round < 3; ++round) {
          EXPECT(misdeeds[which].fails() && errno == EIO);
          EXPECT(all.size() == static_cast<std::size_t>(round) + 1 &&
                 all.back().what == (is_isolated() ? misdeeds[which].in_helper : misdeeds[which].what));
          EXPECT(all.back().action == compart::violation_action::fail && std::fegetround() == FE_UPWARD);
          EXPECT(faulty_over_read(secret_in_safe(), 2, 1) == secret[1] && faulty_use_heap(1, 100) == 100);
        }
        EXPECT(secret_in_safe() == secret && compart::stats().violations == 3);
      },
      index, failing);
  check_passed(end);
  CHECK(count_of(end.output, fmt::format("compart: violation in faulty:{}: ", misdeeds[index].function)) ==
        3);
  CHECK(in_child([](int which) { misdeeds[which].fails(); }, index).signal == SIGABRT);
}

TEST_CASE("in fail mode an overflow of a SHARED buffer does not reach what follows it") {
  const auto overflow = [] {
    struct {
      char buffer[8];
      char neighbour = 'n';
    } mine{};
    const int result = faulty_overflow(mine.buffer, sizeof mine.buffer, sizeof mine.buffer + 1);
    fmt::print("{} {}.", result, mine.neighbour);
  };
  CHECK(in_child(overflow, unprotected).says("0 X."));
  CHECK(in_child(overflow, failing).says("-1 n."));
}

TEST_CASE("a poisoned handle fails until it is destroyed, and other handles work on", "[in_process]") {
  check_passed(in_child(
      [] {
        const std::vector<heard>& all = listen();
        faulty_session* bad = faulty_open_session(0);
        faulty_session* good = faulty_open_session(0);
        EXPECT(!compart::is_poisoned(bad) && faulty_session_peek(bad, number_of(secret_in_safe())) == -1);
        EXPECT(compart::is_poisoned(bad) && faulty_session_peek(bad, 0) == -1);
        EXPECT(!compart::is_poisoned(good) && faulty_session_peek(good, 0) == 's');
        EXPECT(faulty_close_session(bad) == -1 && !compart::is_poisoned(bad) &&
               faulty_close_session(good) == 0);
        EXPECT(all.size() == 1 && all[0].call == "faulty:faulty_session_peek" &&
               all[0].address == secret_in_safe());
        EXPECT(all[0].description.find("offset 0 in the block of") != std::string::npos);
      },
      failing));
}

TEST_CASE("100,000 violations in a row leave SAFE, memory and descriptors as they were",
          "[memory][in_process]") {
  const ending end = in_child(
      [] {
        const faulty_address key = number_of(secret_in_safe());
        const auto violate = [&](int rounds) {
          for (int round = 0; round < rounds; ++round) {
            faulty_session* session = faulty_open_session(0);
            EXPECT(faulty_session_peek(session, key) == -1 && faulty_close_session(session) == -1);
            EXPECT(faulty_open_session(key) == nullptr);
            EXPECT(faulty_poke(key, 0) == -1 && faulty_text_at(key) == nullptr);
          }
        };
        violate(250);
        const long resident = process_status("VmRSS"), descriptors = descriptor_count(),
                   mappings = mapping_count();
        violate(25'000);
        fmt::print("resident memory grew by {} KiB\n", process_status("VmRSS") - resident);
        EXPECT(compart::stats().violations == 101'000 && secret_in_safe() == secret);
        EXPECT(process_status("VmRSS") - resident < 1'024 && descriptor_count() == descriptors &&
               mapping_count() - mappings < 16);
      },
      failing);
  check_passed(end);
}

TEST_CASE("reports are rate-limited and say what they left out, and the hook hears all") {
  const ending end = in_child(
      [] {
        const std::vector<heard>& all = listen();
        const auto start = std::chrono::steady_clock::now();
        for (int round = 0; round < 500; ++round) faulty_peek(0);
        std::this_thread::sleep_for(std::chrono::milliseconds{1'100});
        faulty_peek(0);
        EXPECT(all.size() == 501);
        fmt::print("seconds={}",
                   std::chrono::duration_cast<std::chrono::seconds>(std::chrono::steady_clock::now() - start)
                       .count());
      },
      failing);
  check_passed(end);
  const std::size_t seconds = std::stoul(end.output.substr(end.output.rfind('=') + 1));
  CHECK(count_of(end.output, "compart: violation in") > 10);
  CHECK(count_of(end.output, "compart: violation in") <= 10 + seconds);
  CHECK(end.says("earlier violations came too fast to be reported"));
}

TEST_CASE("the hook is told before an abort too, and the application's SIGABRT handler still runs") {
  const ending end = in_child([] {
    compart::on_violation([](const compart::violation& found) {
      fmt::print("heard {} {}, ", found.function,
                 found.action == compart::violation_action::abort && secret_in_safe() == secret);
    });
    (void)std::signal(SIGABRT, [](int) { EXPECT(write(STDOUT_FILENO, "handled", 7) == 7); });
    faulty_crash(faulty_abort);
  });
  check_reported(end, "faulty:faulty_crash", "it called abort");
  CHECK(end.says("heard faulty_crash true, handled"));
}

TEST_CASE("a hook can be replaced or removed, and is not told of its own violations") {
  check_passed(in_child(
      [] {
        const auto count = std::make_shared<int>();
        compart::on_violation(
            [count](const compart::violation&) { *count += faulty_peek(0) == -1 ? 1 : 100; });
        EXPECT(faulty_peek(0) == -1 && *count == 1 && count.use_count() == 2);
        compart::on_violation(nullptr);
        EXPECT(faulty_peek(0) == -1 && *count == 1 && count.use_count() == 1);
      },
      failing));
}

TEST_CASE("a function that cannot fail fails the wrapped call around it, or aborts") {
  const ending nested = in_child(
      [] { EXPECT(faulty_checksum(number_of(unreadable()), 4) == 0 && compart::stats().violations == 1); },
      failing);
  check_passed(nested);
  CHECK(nested.says(is_isolated() ? "violation in faulty:faulty_checksum" : "violation in zlib:crc32"));
  const std::string reason = "this function has no way to say that it failed";
  check_reported(in_child([] { crc32(0, unreadable(), 4); }, failing), "zlib:crc32", reason);
  // The callback would be handed a made-up value.
  check_reported(in_child(
                     [] {
                       faulty_visit([](void*, const char*, std::size_t) { return faulty_peek_unfailing(0); },
                                    nullptr, "", 0);
                     },
                     failing),
                 "faulty:faulty_peek_unfailing", reason);
}

TEST_CASE("a violation in a library's own thread ends the process that it is in, and says why") {
  if (is_isolated())
    return check_passed(
        in_child([] { EXPECT(faulty_peek_in_thread(number_of(secret_in_safe())) == -1); }, failing));
  check_reported(in_child([] { faulty_peek_in_thread(number_of(secret_in_safe())); }, failing),
                 "faulty:faulty_peek_in_thread", "outside the caller's own call");
}

TEST_CASE("a call that fails in a callback leaves the call around it running", "[in_process][also_sealed]") {
  check_passed(in_child(
      [] {
        EXPECT(faulty_visit([](void*, const char*, std::size_t) { return faulty_peek(0) * 10; }, nullptr, "",
                            0) == -9);
      },
      failing));
}

TEST_CASE("a call that fails inside stdio leaves no stream locked") {
  check_passed(in_child(
      [] {
        std::FILE* file = std::fopen("/dev/null", "w");
        std::thread{[] {}}.join();  // glibc does not lock until there has been a second thread
        EXPECT(std::fputs("start", file) >= 0 && faulty_print_at(file, number_of(secret_in_safe())) == -1);
        std::thread{[&] {
          EXPECT(ftrylockfile(file) == 0);
          funlockfile(file);
        }}.join();
      },
      failing));
}

TEST_CASE("threads fail calls side by side", "[in_process]") {
  check_passed(in_child(
      [] {
        const faulty_address key = number_of(secret_in_safe());
        std::vector<std::jthread> threads(8);
        for (std::jthread& thread : threads) {
          thread = std::jthread{[key] {
            for (int round = 0; round < 200; ++round) {
              faulty_session* session = faulty_open_session(0);
              EXPECT(faulty_session_peek(session, 0) == 's' && faulty_session_peek(session, key) == -1);
              EXPECT(faulty_close_session(session) == -1 && secret_in_safe() == secret);
            }
          }};
        }
        threads.clear();
        EXPECT(compart::stats("faulty").violations == 1'600);
      },
      failing));
}

TEST_CASE("a report does not overrun the application's small signal stack") {
  check_passed(in_child(
      [] {
        static std::vector<char> memory(256 << 10, 'm');
        constexpr std::size_t size = 8 << 10;
        const stack_t small{memory.data() + memory.size() - size, 0, size};
        EXPECT(sigaltstack(&small, nullptr) == 0 && faulty_peek(0) == -1);
        EXPECT(std::all_of(memory.begin(), memory.end() - size, [](char each) { return each == 'm'; }));
      },
      failing));
}
