// A library with no wrapper that reads what it is not given: each function returns the byte after its number.

#include <pthread.h>
#include <setjmp.h>
#include <stdint.h>

int pry(uintptr_t before);
int pry_old(uintptr_t before);
int pry_new(uintptr_t before);
int pry_argument(int unused, const char* text);
int pry_with(int (*callback)(void));
int pry_in_thread(uintptr_t before);
int pry_after_error(void (*callback)(void), uintptr_t before);
void pry_raise(void);
int pry_rescuing(void (*callback)(void), int times);
void pry_raise_unseen(void);

static int byte_after(uintptr_t before) { return *(const volatile char*)(before + 1); }

int pry(uintptr_t before) { return byte_after(before); }
int pry_argument(int unused, const char* text) { return (void)unused, text[3]; }
int pry_with(int (*callback)(void)) { return callback() + byte_after((uintptr_t) "" - 1); }

__attribute__((used)) static int (*choose(void))(uintptr_t) { return byte_after; }
int pry_indirect(uintptr_t before) __attribute__((ifunc("choose")));

int pry_old(uintptr_t before) { return byte_after(before) + 1000; }
int pry_new(uintptr_t before) { return byte_after(before) + 2000; }
__asm__(".symver pry_old,pry_versioned@PRYING_1\n.symver pry_new,pry_versioned@@PRYING_2");

// As Lua leaves a callback.
static jmp_buf on_error;
void pry_raise(void) { longjmp(on_error, 1); }
int pry_after_error(void (*callback)(void), uintptr_t before) {
  if (setjmp(on_error) == 0) callback();
  return byte_after(before);
}

// As Ruby does, with no call of the C library's.
static void* rescue[5];
void pry_raise_unseen(void) { __builtin_longjmp(rescue, 1); }
int pry_rescuing(void (*callback)(void), int times) {
  volatile int rescued = 0;
  if (__builtin_setjmp(rescue) != 0) rescued = rescued + 1;
  if (rescued < times) callback();
  return rescued;
}

static void* in_thread(void* before) { return (void*)(uintptr_t)byte_after((uintptr_t)before); }

int pry_in_thread(uintptr_t before) {
  pthread_t thread;
  void* found = 0;
  if (pthread_create(&thread, 0, in_thread, (void*)before) == 0) pthread_join(thread, &found);
  return (int)(uintptr_t)found;
}
