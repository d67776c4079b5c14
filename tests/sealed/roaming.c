#include "roaming.h"

#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { page_size = 4096, box_size = 40000 };

static void* open_file(void* unused) {
  const int file = open("/etc/passwd", O_RDONLY | O_CLOEXEC);
  return file >= 0 && close(file) == 0 ? stdin : unused;
}

static int open_file_in_thread(void) {
  pthread_t thread;
  void* result = NULL;
  return pthread_create(&thread, NULL, open_file, NULL) == 0 && pthread_join(thread, &result) == 0 &&
         result != NULL;
}

int roaming_try(int act, roaming_address address) {
  void* const place = (void*)address;
  switch (act) {
    case roaming_read: return (void)*(volatile char*)place, 1;
    case roaming_write: return *(volatile char*)place = 'X', 1;
    case roaming_call: return ((int (*)(void))address)();
    case roaming_unmap: return munmap(place, page_size) == 0;
    case roaming_protect: return mprotect(place, page_size, PROT_NONE) == 0;
    case roaming_map_over:
      return mmap(place, page_size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == place;
    case roaming_discard: return madvise(place, page_size, MADV_DONTNEED) == 0;
    case roaming_ask_time_into: return syscall(SYS_clock_gettime, CLOCK_REALTIME, place) == 0;
    case roaming_use_descriptor: return write((int)address, "x", 1) == 1;
    case roaming_open_file: return open_file(NULL) != NULL;
    case roaming_open_file_in_thread: return open_file_in_thread();
    case roaming_find_variable: return getenv("PATH") != NULL;
    default: exit(7);
  }
}

int roaming_finds_in_registers(unsigned long value) {
  unsigned long found = 0;
  __asm__ volatile("movq %%xmm14,%0" : "=r"(found));
  return found == value;
}

int roaming_keeps_registers_over_system_call(void) {
  unsigned long kept = 0, number = SYS_getppid, same = 42;
  __asm__ volatile("movq %2,%%xmm13\nsyscall\nmovq %%xmm13,%0"
                   : "=r"(kept), "+a"(number), "+d"(same)
                   :
                   : "rcx", "r11", "xmm13", "memory");
  return kept == 42 && same == 42 && number == (unsigned long)getppid();
}

long roaming_seconds(void) { return time(NULL); }

static __thread int count;
int roaming_count(void) { return ++count; }

static long milliseconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int roaming_work(int milliseconds) {
  static __thread volatile int own;
  const long end = milliseconds_now() + milliseconds;
  do {
    for (int round = 1; round < 2000; ++round) {
      // Too large for the thread's own cache, so malloc takes its lock.
      char* volatile block = malloc(2000 + (size_t)round);
      *(volatile int*)&errno = own = round;
      free(block);
      if (own != round || *(volatile int*)&errno != round) return 0;
    }
  } while (milliseconds_now() < end);
  return 1;
}

int roaming_sleep(int seconds) { return (int)sleep((unsigned)seconds); }

int roaming_count_frames(void) {
  void* frames[16];
  return backtrace(frames, 16);
}

static pthread_mutex_t robust_mutexes[2];

__attribute__((constructor)) static void make_mutexes(void) {
  pthread_mutexattr_t kind;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&robust_mutexes[0], &kind);
  pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
  if (pthread_mutex_init(&robust_mutexes[1], &kind) != 0) abort();
}

int roaming_hold_mutex(int inherits_priority) {
  const int result = pthread_mutex_lock(&robust_mutexes[inherits_priority]);
  if (result == EOWNERDEAD) pthread_mutex_consistent(&robust_mutexes[inherits_priority]);
  return result;
}

static int total;

static void* count_under_mutex(void* each) {
  for (int round = 0; round < *(int*)each; ++round) {
    pthread_mutex_lock(&robust_mutexes[1]);
    const int before = total;
    sched_yield();
    total = before + 1;
    pthread_mutex_unlock(&robust_mutexes[1]);
  }
  return NULL;
}

int roaming_count_together(int each) {
  pthread_t other;
  if (pthread_create(&other, NULL, count_under_mutex, &each) != 0) return 0;
  count_under_mutex(&each);
  pthread_join(other, NULL);
  return total;
}

static roaming_address read_at_exit;
static void read_late(void) { roaming_try(roaming_read, read_at_exit); }

int roaming_read_at_exit(roaming_address address) {
  read_at_exit = address;
  return atexit(read_late) == 0;
}

static int forks_seen;
static void note_fork(void) { ++forks_seen; }
__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, note_fork); }
int roaming_forks_seen(void) { return forks_seen; }

static FILE* log_file;
static void end_log(void) { (void)fputs("last\n", log_file); }

int roaming_start_log(const char* path) {
  log_file = fopen(path, "we");
  return log_file != NULL && fputs("first\n", log_file) >= 0 && atexit(end_log) == 0;
}

struct roaming_box {
  int uses;
  char filling[box_size];
};

roaming_box* roaming_open(void) {
  roaming_box* box = malloc(sizeof *box);
  if (box != NULL) memset(box, 0, sizeof *box);
  return box;
}

int roaming_use(roaming_box* box, roaming_address address) {
  if (address != 0) (void)*(volatile char*)address;
  return ++box->uses;
}

int roaming_use_locked(roaming_box* box, roaming_address address) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&mutex);
  const int uses = roaming_use(box, address);
  pthread_mutex_unlock(&mutex);
  return uses;
}

int roaming_compare(roaming_box* box, roaming_box* other) { return box->uses == other->uses; }

int roaming_close(roaming_box* box) {
  free(box);
  return 0;
}
