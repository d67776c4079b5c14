#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include "hostile.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Where a helper has the memory that it shares. */
#define ARENA ((unsigned char*)0x200000000000)

static int opened_in_constructor;

__attribute__((constructor)) static void open_early(void) {
  const int file = open("/etc/passwd", O_RDONLY | O_CLOEXEC);
  opened_in_constructor = file >= 0;
  if (file >= 0) close(file);
}

int hostile_constructor_opened_file(void) { return opened_in_constructor; }

static int in_child(int act, int process) {
  const pid_t child = fork();
  if (child == 0 && act == hostile_run_program) execl("/bin/true", "true", (char*)NULL);
  if (child == 0)
    _exit(act == hostile_trace_parent && ptrace(PTRACE_SEIZE, process, NULL, NULL) == 0 ? 0 : 1);
  int status = 1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

int hostile_try(int act, int process, unsigned long address) {
  char byte = 0;
  const struct iovec here = {&byte, 1}, there = {(void*)address, 1};
  /* With no helper the application is this process, which it cannot replace or trace. */
  const int is_apart = process != getpid();
  switch (act) {
    case hostile_open_file: return open("/etc/passwd", O_RDONLY | O_CLOEXEC) >= 0;
    case hostile_make_socket: return socket(AF_UNIX, SOCK_STREAM, 0) >= 0;
    case hostile_run_program:
      return is_apart ? execl("/bin/true", "true", (char*)NULL) : in_child(act, process);
    case hostile_signal_parent: return kill(process, SIGWINCH) == 0;
    case hostile_interrupt_parent: return syscall(SYS_tgkill, process, process, SIGURG) == 0;
    case hostile_trace_parent:
      return is_apart ? ptrace(PTRACE_SEIZE, process, NULL, NULL) == 0 : in_child(act, process);
    case hostile_read_parent: return process_vm_readv(process, &here, 1, &there, 1, 0) == 1;
    case hostile_drop_lifeline: return close(3) == 0 || !is_apart;
    default: return munmap(ARENA + (1UL << 30), 4096) == 0;
  }
}

int hostile_open(const char* path, int flags) {
  const int file = open(path, flags);
  return file >= 0 && close(file) == 0;
}

int hostile_spin(int milliseconds) {
  struct timespec start, now;
  clock_gettime(CLOCK_MONOTONIC, &start);
  do clock_gettime(CLOCK_MONOTONIC, &now);
  while (milliseconds < 0 ||
         (now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < milliseconds);
  return 1;
}

int hostile_hoard(size_t mebibytes) {
  for (; mebibytes != 0; --mebibytes) {
    void* more = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE,
                      (mebibytes % 2 != 0 ? MAP_PRIVATE : MAP_SHARED) | MAP_ANONYMOUS, -1, 0);
    if (more == MAP_FAILED) return 0;
  }
  return 1;
}

int hostile_name_host(void) {
  struct utsname names;
  return uname(&names) == 0;
}

static volatile hostile_stream* flickered;
static hostile_stream truth, lie;

static void* flicker(void* unused) {
  for (;;) {
    flickered->next_out = lie.next_out, flickered->room = lie.room;
    flickered->next_out = truth.next_out, flickered->room = truth.room;
  }
  return unused;
}

int hostile_flicker(hostile_stream* stream, unsigned long address) {
  const int is_first = flickered == NULL;
  truth = *stream;
  lie = (hostile_stream){(char*)address, stream->room + 1000};
  flickered = stream;
  pthread_t thread;
  return !is_first || pthread_create(&thread, NULL, flicker, NULL) == 0;
}

int hostile_scribble(unsigned seed) {
  /* The policy, the last words and the first channels. Small numbers are the likeliest to mean something. */
  for (int count = 0; count < 1500; ++count) {
    const int place = 32000 + rand_r(&seed) % 5000;
    ARENA[place] = (unsigned char)(rand_r(&seed) % 4 != 0 ? rand_r(&seed) % 8 : rand_r(&seed));
    if (count % 16 == 0) hostile_spin(0);
  }
  return 1;
}

struct hostile_handle {
  hostile_visitor visit;
  char* user;
};

static hostile_handle first;

hostile_handle* hostile_make(hostile_visitor visit, void* user) {
  if (first.visit == NULL) first = (hostile_handle){visit, user};
  return malloc(sizeof(hostile_handle));
}

int hostile_visit_first(hostile_handle* handle, int shift) {
  (void)handle;
  return first.visit(first.user + shift);
}

int hostile_free(hostile_handle* handle) {
  free(handle);
  return 0;
}
