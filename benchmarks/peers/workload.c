// Takes commands. "load FILE" sets the input. An action, which is "call", "pack" or "unpack", is answered
// with a hash of its output; "ACTION COUNT" with the seconds that so many rounds took; and "steps ACTION"
// with the instructions of one round.

#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

#include "library.h"

static struct buffers chunks;
static unsigned char source[4 << 20];

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

// Each piece is copied into the input buffer, as a read from a file would do.
static void run_stream(int packs, size_t size, unsigned long* hash) {
  int status = Z_OK;
  begin_stream(packs);
  for (size_t done = 0, piece = 0; done < size; done += piece) {
    piece = size - done < chunk_size ? size - done : chunk_size;
    memcpy(chunks.input, source + done, piece);
    give_input(piece);
    for (size_t made = chunk_size; made == chunk_size && status != Z_STREAM_END;) {
      status = take_output(packs, packs && done + piece == size ? Z_FINISH : Z_NO_FLUSH, &made);
      for (size_t index = 0; hash != NULL && index < made; ++index) *hash = *hash * 31 + chunks.output[index];
    }
  }
  end_stream(packs);
  if (status != Z_STREAM_END) abort();
}

static void run_rounds(const char* action, long count, size_t size) {
  const int packs = strncmp(action, "pack", 4) == 0;
  if (strncmp(action, "call", 4) == 0) {
    for (; count != 0; --count) make_empty_call();
  }
  for (; count != 0; --count) run_stream(packs, size, NULL);
}

// Of a child, one step at a time.
static long count_instructions(const char* action, long rounds, size_t size) {
  const pid_t child = fork();
  if (child == 0) {
    run_rounds(action, 2, size);
    ptrace(PTRACE_TRACEME, 0, NULL, NULL);
    (void)raise(SIGSTOP);
    run_rounds(action, rounds, size);
    syscall(SYS_exit_group, 0);
  }
  long steps = 0;
  for (int status = 0; waitpid(child, &status, 0) == child && WIFSTOPPED(status); ++steps)
    ptrace(PTRACE_SINGLESTEP, child, NULL, NULL);
  return steps;
}

int main(void) {
  // Otherwise the plain library would fault its state in again for each message.
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
  chunks = start_library();
  size_t size = 0;
  for (char line[PATH_MAX + 64]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin) != NULL;) {
    line[strcspn(line, "\n")] = '\0';
    if (strcmp(line, "pid") == 0) {
      printf("%d\n", getpid());
    } else if (strncmp(line, "load ", 5) == 0) {
      FILE* file = fopen(line + 5, "rb");
      if (file == NULL) abort();
      size = fread(source, 1, sizeof source, file);
      printf("%d\n", fclose(file));
    } else if (strncmp(line, "steps ", 6) == 0) {
      printf("%ld\n", count_instructions(line + 6, 2, size) - count_instructions(line + 6, 1, size));
    } else if (strchr(line, ' ') == NULL) {
      unsigned long hash = 0;
      if (strcmp(line, "call") != 0) run_stream(strcmp(line, "pack") == 0, size, &hash);
      printf("%lx\n", hash);
    } else {
      const double start = now();
      run_rounds(line, strtol(strchr(line, ' '), NULL, 10), size);
      printf("%.9f\n", now() - start);
    }
  }
}
