// A forking server in miniature. It answers each line of input with one.

#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

enum { most_workers = 16, nobody = 65534 };

struct place {
  atomic_ulong rounds, value;
  pid_t worker;
};

static struct place* places;
static int count;

// As careful daemons do.
static void shed_all(void) {
  closefrom(STDERR_FILENO + 1);
  clearenv();
  if (chdir("/") != 0 || (geteuid() == 0 && setuid(nobody) != 0)) abort();
}

static pid_t start_worker(int sheds) {
  struct place* own = &places[count++];
  const pid_t worker = fork();
  if (worker != 0) return own->worker = worker;
  if (sheds) shed_all();
  // Until the test closes the input.
  while (poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, 1) <= 0) {
    own->value = compressBound(0);
    ++own->rounds;
  }
  _exit(0);
}

static void show_values(void) {
  printf("%lu", compressBound(0));
  for (struct place* each = places; each < places + count; ++each) {
    for (const unsigned long seen = each->rounds; each->rounds < seen + 2; usleep(1000)) {
      // Or the test would wait for good.
      if (waitpid(each->worker, NULL, WNOHANG) != 0) _exit(EXIT_FAILURE);
    }
    printf(" %lu", each->value);
  }
}

int main(void) {
  places =
      mmap(NULL, most_workers * sizeof *places, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  for (char line[64]; fgets(line, sizeof line, stdin) != NULL; (void)fflush(stdout)) {
    if (strcmp(line, "daemon\n") == 0 && fork() != 0) _exit(0);
    if (strcmp(line, "new namespace\n") == 0 && unshare(CLONE_NEWPID) != 0) abort();
    if (strcmp(line, "new user namespace\n") == 0 && unshare(CLONE_NEWUSER) != 0) abort();
    if (strcmp(line, "as nobody for now\n") == 0 && seteuid(nobody) != 0) abort();
    if (strcmp(line, "as nobody for good\n") == 0 && (seteuid(0) != 0 || setuid(nobody) != 0)) abort();
    if (strcmp(line, "new root\n") == 0 && chroot(".") != 0) abort();
    if (strcmp(line, "values\n") == 0) {
      show_values();
    } else {
      printf("%d", strncmp(line, "fork", 4) == 0 ? start_worker(strstr(line, "shed") != NULL) : getpid());
    }
    putchar('\n');
  }
}
