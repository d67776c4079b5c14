#include <compart/safe_thread.hpp>
#include <compart/zlib.hpp>
#include <future>

#include "support/faulty.hpp"
#include "support/test.hpp"

namespace {

// Not the address of a local, which a sanitizer may move off the stack.
[[gnu::noinline]] faulty_address frame_address() { return number_of(__builtin_frame_address(0)); }
bool on_safe_stack() { return compart::is_safe(reinterpret_cast<void*>(frame_address())); }

[[gnu::noinline]] int descend(int depth) {
  const volatile int padding[256] = {depth};
  return depth < 0 ? 0 : descend(depth + 1) + padding[1];
}

const std::string one_thread_only =
    "serves one application thread and refuses a second. Threads need the pkey or process back end.";

}  // namespace

TEST_CASE("a library cannot read a SAFE stack") {
  if (!is_isolated()) check_passed(in_child([] { faulty_peek(frame_address()); }));
  check_stopped([] { compart::run_on_safe_stack([] { faulty_peek(frame_address()); }); },
                "faulty:faulty_peek", "read of SAFE");
}

TEST_CASE("run_on_safe_stack passes on results and exceptions, nests, and wipes the stack", "[any]") {
  check_passed(in_child([] {
    int outside = 0;
    EXPECT(!on_safe_stack() &&
           *compart::run_on_safe_stack([] { return std::make_unique<bool>(on_safe_stack()); }));
    EXPECT(&compart::run_on_safe_stack([&]() -> int& { return outside; }) == &outside);
    const faulty_address used =
        compart::run_on_safe_stack([] { return compart::run_on_safe_stack(frame_address); });
    EXPECT(compart::is_safe(reinterpret_cast<void*>(used)) && *reinterpret_cast<const long*>(used) == 0);
    try {
      compart::run_on_safe_stack([] { throw std::range_error{"thrown"}; });
    } catch (const std::range_error&) {
      outside = 1;
    }
    std::thread{[&] { ++outside; }}.join();
    EXPECT(outside == 2);
  }));
}

// clang's ASan maps 11 MiB for the frames of each stack that it is told of.
TEST_CASE("visits to a SAFE stack leave no mappings behind") {
  check_passed(in_child([] {
    const auto kibibytes_after_visits = [] {
      for (int visit = 0; visit < 10; ++visit) EXPECT(compart::run_on_safe_stack(on_safe_stack));
      return process_status("VmSize");
    };
    const long first = kibibytes_after_visits();
    EXPECT(kibibytes_after_visits() - first < 8'192);
  }));
}

TEST_CASE("streams, callbacks and failed calls work from a SAFE stack") {
  check_passed(in_child(
      [] {
        compart::run_on_safe_stack([] {
          Bytef text[] = "local local local", packed[100], restored[sizeof text];
          z_stream stream{text,    sizeof text, 0,       packed,  sizeof packed,
                          0,       nullptr,     nullptr, nullptr, nullptr,
                          nullptr, 0,           0,       0};
          EXPECT(deflateInit(&stream, 9) == Z_OK && deflate(&stream, Z_FINISH) == Z_STREAM_END &&
                 deflateEnd(&stream) == Z_OK);
          uLongf size = sizeof restored;
          EXPECT(uncompress(restored, &size, packed, stream.total_out) == Z_OK &&
                 std::memcmp(text, restored, sizeof text) == 0);
          EXPECT(faulty_visit([](void*, const char*, std::size_t) { return on_safe_stack() ? 10 : 0; }, &size,
                              "", 0) == 11);
          EXPECT(faulty_peek(frame_address()) == -1 && faulty_crash(faulty_abort) == -1);
        });
      },
      failing));
}

TEST_CASE("a signal that arrives on a SAFE stack is handled") {
  check_passed(in_child([] {
    static volatile bool handled_there = false;
    (void)std::signal(SIGUSR1, [](int) { handled_there = on_safe_stack(); });
    compart::run_on_safe_stack([] { EXPECT(raise(SIGUSR1) == 0 && handled_there); });
  }));
}

TEST_CASE("a SAFE stack's guard stays closed after a call has unlocked SAFE", "[signals]") {
  const ending end = in_child([] {
    static faulty_address top = 0;
    struct sigaction action {};
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    action.sa_sigaction = [](int, siginfo_t* info, void*) {
      _exit(top - number_of(info->si_addr) < (8 << 20) + 8'192 ? 42 : 1);
    };
    sigaction(SIGSEGV, &action, nullptr);
    compart::run_on_safe_stack([] {
      top = frame_address();
      faulty_stack_address();
      descend(0);
    });
  });
  CHECK(end.exit_code == 42);
}

TEST_CASE("a safe_thread runs on a SAFE stack, which another thread's library cannot read", "[pkey]") {
  check_stopped(
      [] {
        std::promise<faulty_address> frame;
        std::promise<void> done;
        const compart::safe_thread thread{[&](std::unique_ptr<int> moved) {
                                            EXPECT(on_safe_stack() && *moved == 7);
                                            frame.set_value(frame_address());
                                            done.get_future().wait();
                                          },
                                          std::make_unique<int>(7)};
        faulty_peek(frame.get_future().get());
        done.set_value();
      },
      "faulty:faulty_peek", "read of SAFE");
}

TEST_CASE("a safe_thread can exit early, and gives its stack back", "[pkey][cancel][memory]") {
  const auto come_and_go = [] { const compart::safe_thread thread{[] { pthread_exit(nullptr); }}; };
  come_and_go();
  const long before = mapping_count();
  for (int round = 0; round < 50; ++round) come_and_go();
  CHECK(mapping_count() - before < 10);
}

TEST_CASE("mprotect refuses a second thread beside a SAFE stack, but not a library's own", "[mprotect]") {
  check_aborted(in_child([] { const compart::safe_thread thread{[] {}}; }), one_thread_only);
  check_aborted(in_child([] { compart::run_on_safe_stack([] { std::thread{[] {}}.join(); }); }),
                one_thread_only);
  check_aborted(in_child([] {
                  std::thread{pause}.detach();
                  compart::run_on_safe_stack([] {});
                }),
                one_thread_only);
  check_passed(in_child([] {
    compart::run_on_safe_stack([] { EXPECT(faulty_peek_in_thread(number_of(secret.data())) == secret[0]); });
  }));
}
