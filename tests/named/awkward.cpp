#include "awkward.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <sstream>

// clang-format off
asm(R"(
  .macro export name
  .globl \name
  .type \name,@function
\name:
  .endm
  .pushsection .text
  export awkward_save
  jmp _setjmp@PLT
  export awkward_fork
  jmp vfork@PLT
  export awkward_tail_call
  jmp *%rdi
  export awkward_tail_read
  jmp awkward_can_read@PLT
  export awkward_count_down
  mov %rsi,%rax
  test %rdi,%rdi
  jnz awkward_count_on@PLT
  ret
  export awkward_count_on
  add %rdi,%rsi
  dec %rdi
  jmp *awkward_count_down@GOTPCREL(%rip)
  export awkward_own_save
  .set place,0
  .irp kept,rbx,rbp,r12,r13,r14,r15,rsp
  mov %\kept,place(%rdi)
  .set place,place+8
  .endr
  mov (%rsp),%rax
  mov %rax,56(%rdi)
  xor %eax,%eax
  ret
  export awkward_own_jump
  .set place,0
  .irp kept,rbx,rbp,r12,r13,r14,r15,rsp
  mov place(%rdi),%\kept
  .set place,place+8
  .endr
  pop %rax
  mov $1,%eax
  jmp *56(%rdi)
  .popsection
)");
// clang-format on

namespace awkward {

large reversed(large given) {
  std::reverse(std::begin(given.values), std::end(given.values));
  return given;
}

mixed halves(long a, long b, long c, long d, long e, long f, long g, double x) {
  return {a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g, x / 2};
}

wide product(long a, long b) { return wide{a} * b; }

double weighted_sum(const char* kinds, ...) {
  std::va_list values;
  va_start(values, kinds);
  double sum = 0;
  for (int weight = 1; *kinds != '\0'; ++weight)
    sum += weight * (*kinds++ == 'l' ? static_cast<double>(va_arg(values, long)) : va_arg(values, double));
  va_end(values);
  return sum;
}

long double third(long double value) { return value / 3; }
complex conjugate(complex value) { return __builtin_conjl(value); }
[[gnu::target("avx")]] __m256d scaled(__m256d values, __m256d factors) { return values * factors; }
[[gnu::target("avx512f")]] __m512d doubled(__m512d values) { return values + values; }
[[gnu::ms_abi]] long in_windows_style(long a, double b, long c, long d, long e) {
  return a + static_cast<long>(b) * 10 + c * 100 + d * 1'000 + e * 10'000;
}

std::vector<std::string> split(const std::string& text) {
  std::vector<std::string> words;
  std::istringstream stream{text};
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

int throws(int value) { throw std::runtime_error{"thrown " + std::to_string(value)}; }

int catches(int (*callback)()) {
  try {
    return callback();
  } catch (const std::runtime_error&) {
    return -1;
  }
}

int calls(int (*callback)()) { return callback() + 1; }
void jumps(std::jmp_buf target) { std::longjmp(target, 7); }

int guards(void (*callback)(std::jmp_buf)) {
  std::jmp_buf here;
  if (setjmp(here) != 0) return -1;
  callback(here);
  return 0;
}

int sets_errno(int value) {
  const int before = errno;
  errno = value;
  return before;
}

void ends_thread() { pthread_exit(nullptr); }

int waits(volatile int* state) {
  for (*state = 1; *state == 1;) usleep(200);
  return *state;
}

int awkward_can_read(const char* place) { return access(place, F_OK) == 0 || errno != EFAULT ? 1 : 0; }
bool is_own_function(int (*function)(int)) { return function == &throws; }

}  // namespace awkward
