// A library with no wrapper that reads what it is not given: each function returns the byte after its number.

#include <pthread.h>
#include <stdint.h>

int pry(uintptr_t before);
int pry_old(uintptr_t before);
int pry_new(uintptr_t before);
int pry_argument(int unused, const char* text);
int pry_with(int (*callback)(void));
int pry_in_thread(uintptr_t before);

static int byte_after(uintptr_t before) { return *(const volatile char*)(before + 1); }

int pry(uintptr_t before) { return byte_after(before); }
int pry_argument(int unused, const char* text) { return (void)unused, text[3]; }
int pry_with(int (*callback)(void)) { return callback() + byte_after((uintptr_t) "" - 1); }

__attribute__((used)) static int (*choose(void))(uintptr_t) { return byte_after; }
int pry_indirect(uintptr_t before) __attribute__((ifunc("choose")));

int pry_old(uintptr_t before) { return byte_after(before) + 1000; }
int pry_new(uintptr_t before) { return byte_after(before) + 2000; }
__asm__(".symver pry_old,pry_versioned@PRYING_1\n.symver pry_new,pry_versioned@@PRYING_2");

static void* in_thread(void* before) { return (void*)(uintptr_t)byte_after((uintptr_t)before); }

int pry_in_thread(uintptr_t before) {
  pthread_t thread;
  void* found = 0;
  if (pthread_create(&thread, 0, in_thread, (void*)before) == 0) pthread_join(thread, &found);
  return (int)(uintptr_t)found;
}
