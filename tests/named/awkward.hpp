#pragma once

// A library whose functions are hard on a gate that does not know their signatures.

#include <immintrin.h>

#include <csetjmp>
#include <stdexcept>
#include <string>
#include <vector>

namespace awkward {

struct large {
  long values[50];
};
struct mixed {
  long whole;
  double part;
};

large reversed(large given);
mixed halves(long a, long b, long c, long d, long e, long f, long g, double x);
__extension__ using wide = __int128;
wide product(long a, long b);
// Each letter of `kinds` is l or d, for a long or a double.
double weighted_sum(const char* kinds, ...);
long double third(long double value);
__extension__ using complex = _Complex long double;
complex conjugate(complex value);
[[gnu::target("avx")]] __m256d scaled(__m256d values, __m256d factors);
[[gnu::target("avx512f")]] __m512d doubled(__m512d values);
[[gnu::ms_abi]] long in_windows_style(long a, double b, long c, long d, long e);

std::vector<std::string> split(const std::string& text);
int throws(int value);
int catches(int (*callback)());
int calls(int (*callback)());
void jumps(std::jmp_buf target);
// The callback may jump to the buffer, which is the library's.
int guards(void (*callback)(std::jmp_buf));
int sets_errno(int value);
[[noreturn]] void ends_thread();
int waits(volatile int* state);

// Each ends in a jump to another function.
extern "C" [[gnu::returns_twice]] int awkward_save(std::jmp_buf buffer);
extern "C" [[gnu::returns_twice]] int awkward_fork();
extern "C" long awkward_count_down(long left, long sum);
extern "C" long awkward_count_on(long left, long sum);
extern "C" int awkward_tail_call(int (*callback)());
extern "C" int awkward_tail_read(const char* place);
// It saves its return address by itself.
extern "C" [[gnu::returns_twice]] int awkward_own_save(void* registers);
extern "C" [[noreturn]] void awkward_own_jump(void* registers);

// As the kernel sees it, with no fault.
extern "C" int awkward_can_read(const char* place);
bool is_own_function(int (*function)(int));

}  // namespace awkward
