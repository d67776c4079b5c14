// Usage: awkward_user CASE [OBSERVER]
// Prints what the library returns. With an observer, it also fails unless SAFE is locked for the library, and
// open with no call left over afterwards.

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <thread>

#include "awkward.hpp"

namespace {

using namespace awkward;

const char* key;
unsigned (*open_calls)();
bool has_threads;

void expect(bool holds, const char* what) {
  if (holds) return;
  std::printf("expected: %s\n", what);
  std::exit(3);
}

bool is_readable() { return access(key, F_OK) == 0 || errno != EFAULT; }

void expect_inside(unsigned depth = 1) {
  if (key != nullptr) expect(!is_readable() && open_calls() == depth, "SAFE is locked, in a call");
}

void expect_outside() {
  if (key == nullptr) return;
  expect(open_calls() == 0, "no call is open");
  // Under mprotect, another thread's call locks it for all.
  expect(has_threads || is_readable(), "SAFE is open after the call");
  expect(awkward_can_read(key) == 0, "SAFE is locked for the next call");
}

template <class... Values>
std::string text(const char* format, Values... values) {
  char line[256];
  (void)std::snprintf(line, sizeof line, format, values...);
  expect_outside();
  return std::string{line} + "\n";
}

[[gnu::target("avx")]] std::string with_avx() {
  const __m256d got = scaled(__m256d{1, 2, 3, 4}, __m256d{5, 6, 7, 8});
  return text("avx %g %g %g %g", got[0], got[1], got[2], got[3]);
}

[[gnu::target("avx512f")]] std::string with_avx512() {
  const __m512d got = doubled(__m512d{1, 2, 3, 4, 5, 6, 7, 8});
  return text("avx512 %g %g %g", got[0], got[4], got[7]);
}

std::string values() {
  large given{};
  std::iota(std::begin(given.values), std::end(given.values), 1);
  const large got = reversed(given);
  std::string all = text("large %ld %ld %ld", got.values[0], got.values[25], got.values[49]);
  const mixed pair = halves(1, 2, 3, 4, 5, 6, 7, 5);
  all += text("mixed %ld %g", pair.whole, pair.part);
  const wide both = product(1L << 62, 1'001);
  all += text("wide %lx %lx", static_cast<long>(both >> 64), static_cast<long>(both));
  all += text("variadic %.3f",
              weighted_sum("ldldldldldldldldldldldldldldldldldldldld", 1L, .1, 2L, .2, 3L, .3, 4L, .4, 5L, .5,
                           6L, .6, 7L, .7, 8L, .8, 9L, .9, 10L, 1., 11L, 1.1, 12L, 1.2, 13L, 1.3, 14L, 1.4,
                           15L, 1.5, 16L, 1.6, 17L, 1.7, 18L, 1.8, 19L, 1.9, 20L, 2.));
  all += text("long double %La", third(1));
  const complex mirrored = conjugate(complex{1.5L, 2.5L});
  all += text("complex %Lg %Lg", __real__ mirrored, __imag__ mirrored);
  if (__builtin_cpu_supports("avx")) all += with_avx();
  if (__builtin_cpu_supports("avx512f")) all += with_avx512();
  all += text("windows %ld", in_windows_style(1, 2, 3, 4, 5));
  all += text("strings %s", split("a vector of strings that are long enough to allocate").back().c_str());
  errno = 41;
  const int before = sets_errno(42), after = errno;
  all += text("errno %d %d", before, after);
  all += text("tail calls %ld", awkward_count_down(50'000, 0));
  all += text("tail callback %d", awkward_tail_call([] { return expect_inside(), 5; }));
  if (key != nullptr) expect(awkward_tail_read(key) == 0, "SAFE is locked after a tail call");
  return all + text("own address %d", is_own_function(throws) ? 1 : 0);
}

// The same from a callback, where the gate takes its other path.
std::string nested_values() {
  static thread_local std::string all;
  calls([] {
    const long double part = third(2);
    const complex mirrored = conjugate(complex{1.5L, 2.5L});
    const double sum = weighted_sum("dldddddddd", .5, 1L, 1., 2., 3., 4., 5., 6., 7., 8.);
    expect_inside();
    all = std::to_string(part) + " " + std::to_string(__imag__ mirrored) + " " + std::to_string(sum);
    return 0;
  });
  return text("nested %s", all.c_str());
}

std::string exceptions() {
  std::string all;
  for (int (*const thrower)() :
       {+[] { return throws(1) + 1; }, +[] { return calls([] { return throws(2) + 1; }) + 1; },
        +[] { return calls([]() -> int { throw std::runtime_error{"own"}; }) + 1; }}) {
    try {
      thrower();
    } catch (const std::runtime_error& error) {
      all += text("caught %s", error.what());
    }
  }
  all += text("library caught %d", catches([] { return throws(3) + 1; }));
  return all + text("callback caught %d", calls([] {
                      try {
                        return throws(4);
                      } catch (const std::runtime_error&) {
                        return expect_inside(), 8;
                      }
                    }));
}

thread_local std::jmp_buf target;

std::string jumping() {
  if (setjmp(target) == 0) jumps(target);
  expect_outside();
  if (setjmp(target) == 0) calls([]() -> int { std::longjmp(target, 1); });
  expect_outside();
  if (setjmp(target) == 0) calls([] { return jumps(target), 0; });
  expect_outside();
  calls([] {
    if (setjmp(target) == 0) jumps(target);
    return expect_inside(), 0;
  });
  const int guarded = guards([](std::jmp_buf buffer) { jumps(buffer); });
  const int saved = awkward_save(target);
  expect_outside();
  if (saved == 0) jumps(target);
  return text("jumps %d %d", guarded, saved);
}

std::string all_of_one_thread() { return values() + nested_values() + exceptions() + jumping(); }

std::string in_threads() {
  has_threads = true;
  const std::string usual = all_of_one_thread();
  std::vector<std::thread> threads;
  for (int count = 0; count < 8; ++count) {
    threads.emplace_back([&] {
      for (int round = 0; round < 20; ++round)
        expect(all_of_one_thread() == usual, "each thread gets the same");
      ends_thread();
    });
  }
  for (std::thread& each : threads) each.join();
  static volatile int state;
  std::thread cancelled{[] { waits(&state); }};
  while (state == 0) usleep(200);
  pthread_cancel(cancelled.native_handle());
  cancelled.join();
  has_threads = false;
  return text("%s", "threads") + usual;
}

std::string forking() {
  const int child = awkward_fork();
  if (child == 0) _exit(9);
  int status = 0;
  waitpid(child, &status, 0);
  return text("child %d", WEXITSTATUS(status));
}

std::string signals() {
  static volatile int state;
  static sigjmp_buf out;
  (void)std::signal(SIGALRM, [](int) { state = state == 1 ? static_cast<int>(third(9)) : state; });
  ualarm(2'000, 2'000);
  const int got = waits(&state);
  expect_outside();
  state = 0;
  if (sigsetjmp(out, 1) == 0) {
    (void)std::signal(SIGALRM, [](int) { state == 1 ? (ualarm(0, 0), siglongjmp(out, 1)) : void(); });
    waits(&state);
  }
  return text("signals %d", got);
}

// As a garbage collector's write barrier does.
std::string own_faults() {
  static auto* const page =
      static_cast<volatile char*>(mmap(nullptr, 4'096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  (void)std::signal(SIGSEGV, [](int) { mprotect(const_cast<char*>(page), 4'096, PROT_READ | PROT_WRITE); });
  return text("barrier %d", calls([] {
                *page = 4;
                return expect_inside(), int{*page};
              }));
}

// The first call ends while the second is open.
std::string fibers() {
  static ucontext_t first, second;
  static std::vector<char> stack(1 << 20);
  static int later;
  getcontext(&second);
  second.uc_stack = {stack.data(), 0, stack.size()};
  second.uc_link = &first;
  makecontext(
      &second, [] { later = calls([] { return swapcontext(&second, &first), expect_inside(), 20; }); }, 0);
  const int earlier = calls([] { return swapcontext(&first, &second), 10; });
  swapcontext(&first, &second);
  return text("fibers %d %d", earlier, later);
}

std::string names() {
  Dl_info found{};
  const int is_found = dladdr(reinterpret_cast<void*>(&third), &found);
  return is_found != 0 ? text("%s %s", found.dli_fname, found.dli_sname) : "not found";
}

std::string exiting() {
  (void)std::atexit([] { expect(key == nullptr || is_readable(), "SAFE is open for exit handlers"); });
  calls([]() -> int { std::exit(0); });
  return "";
}

std::string own_jump() {
  static void* registers[8];
  if (awkward_own_save(registers) == 0) awkward_own_jump(registers);
  return "returned twice";
}

[[gnu::noinline]] int innermost_callback() { return std::raise(SIGUSR1); }
[[gnu::noinline]] std::string outermost_caller() { return text("%d", calls(innermost_callback)); }

}  // namespace

int main(int argc, char** argv) {
  if (argc > 2) {
    void* observer = dlopen(argv[2], RTLD_NOW);
    expect(observer != nullptr, "the observer loads");
    key = reinterpret_cast<const char* (*)()>(dlsym(observer, "observer_key"))();
    open_calls = reinterpret_cast<unsigned (*)()>(dlsym(observer, "observer_open_calls"));
  }
  const std::pair<std::string, std::string (*)()> cases[] = {{"signatures", all_of_one_thread},
                                                             {"threads", in_threads},
                                                             {"fork", forking},
                                                             {"signals", signals},
                                                             {"faults", own_faults},
                                                             {"fibers", fibers},
                                                             {"names", names},
                                                             {"exit", exiting},
                                                             {"own_jump", own_jump},
                                                             {"backtrace", outermost_caller}};
  for (const auto& [name, run] : cases) {
    if (argc > 1 && name == argv[1]) return std::fputs(run().c_str(), stdout) < 0 ? 1 : 0;
  }
  return 2;
}
