// Programs that limit themselves once they have started.

#include <linux/landlock.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "cases.h"

enum { mebibyte = 1 << 20, nobody = 65534 };

static void limit(int resource, rlim_t most) {
  MUST(setrlimit((__rlimit_resource_t)resource, &(struct rlimit){most, most}) == 0);
}

static int survives_in_child(void) {
  const pid_t child = fork();
  if (child == 0) _exit(survives_zlib(100));
  int status = 0;
  MUST(waitpid(child, &status, 0) == child);
  return WIFEXITED(status) && WEXITSTATUS(status) == 1;
}

static void works(void) {
  void* own = malloc(200 * mebibyte);
  printf("%d %d %d", own != NULL, survives_zlib(12 * mebibyte), survives_in_child());
  free(own);
}

static void address_space(void) {
  limit(RLIMIT_AS, 500000 << 10);
  works();
}

static void address_space_after_a_call(void) {
  MUST(survives_zlib(100));
  address_space();
}

static void large_output(void) {
  const uLong size = 100 * mebibyte;
  unsigned char *text = calloc(size, 1), *packed = malloc(mebibyte);
  z_stream stream = {.next_out = packed, .avail_out = mebibyte};
  MUST(deflateInit(&stream, 1) == Z_OK);
  while (stream.total_in < size) {
    stream.next_in = text, stream.avail_in = mebibyte;
    MUST(deflate(&stream, stream.total_in + mebibyte == size ? Z_FINISH : Z_NO_FLUSH) >= Z_OK);
  }
  uLongf again = size;
  printf("%d", uncompress(text, &again, packed, stream.total_out) == Z_OK && again == size);
}

static void file_size(void) {
  limit(RLIMIT_FSIZE, 0);
  works();
}

static void file_size_after_a_call(void) {
  MUST(survives_zlib(100));
  file_size();
}

static void say_too_large(int signal) { MUST(signal == SIGXFSZ && write(STDOUT_FILENO, "signal ", 7) == 7); }

static void file_outgrows_limit(void) {
  static const char zeros[5000];
  gzFile file = gzopen("large.gz", "w0");
  limit(RLIMIT_FSIZE, 1000);
  MUST(signal(SIGXFSZ, say_too_large) != SIG_ERR && gzwrite(file, zeros, sizeof zeros) > 0);
  const int result = gzclose(file), error = errno;
  struct stat written;
  MUST(stat("large.gz", &written) == 0);
  printf("%d %d %ld", result, error == EFBIG, written.st_size);
}

static void lock_memory(int flags, size_t size) {
  limit(RLIMIT_MEMLOCK, 8 * mebibyte);
  MUST(geteuid() != 0 || setuid(nobody) == 0);
  const int result = mlockall(flags);
  printf("%d %d", result, survives_zlib(size));
}

static void future_memory_is_locked(void) { lock_memory(MCL_FUTURE, mebibyte); }
static void all_memory_is_locked(void) { lock_memory(MCL_CURRENT | MCL_FUTURE, 100); }

// As xz does from 5.6 on. It says nothing where the kernel has no Landlock.
static void sandboxed(void) {
  const struct landlock_ruleset_attr denied = {.handled_access_fs = LANDLOCK_ACCESS_FS_EXECUTE |
                                                                    LANDLOCK_ACCESS_FS_WRITE_FILE |
                                                                    LANDLOCK_ACCESS_FS_READ_FILE};
  const long rules = syscall(SYS_landlock_create_ruleset, &denied, sizeof denied, 0);
  if (rules < 0) return;
  MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && syscall(SYS_landlock_restrict_self, rules, 0) == 0);
  printf("%d %d", fopen("/proc/self/exe", "r") == NULL, survives_zlib(100));
}

static void new_root(void) {
  MUST(chroot(".") == 0 && chdir("/") == 0);
  gzFile file = gzopen("/inside.gz", "w");
  printf("%d %d %d", survives_zlib(100), gzclose(file), access("/inside.gz", F_OK));
}

static void child_in_new_root(void) {
  MUST(chroot(".") == 0);
  printf("%d", survives_in_child());
}

static void new_pid_namespace(void) {
  MUST(unshare(CLONE_NEWPID) == 0 && survives_zlib(100));
  if (fork() == 0) _exit(getpid());
  int status = 0;
  MUST(wait(&status) > 0);
  printf("%d", WEXITSTATUS(status));
}

static void* print_last(void* unused) {
  printf("%d", survives_zlib(100));
  return unused;
}

static void main_thread_ends_first(void) {
  pthread_t other = 0;
  MUST(pthread_create(&other, NULL, print_last, NULL) == 0);
  pthread_exit(NULL);
}

int main(int count, char** words) {
  const struct named_case cases[] = {NAMED(works),
                                     NAMED(address_space),
                                     NAMED(address_space_after_a_call),
                                     NAMED(large_output),
                                     NAMED(file_size),
                                     NAMED(file_size_after_a_call),
                                     NAMED(file_outgrows_limit),
                                     NAMED(future_memory_is_locked),
                                     NAMED(all_memory_is_locked),
                                     NAMED(new_pid_namespace),
                                     NAMED(main_thread_ends_first),
                                     NAMED(sandboxed),
                                     NAMED(new_root),
                                     NAMED(child_in_new_root)};
  return run_case(words[count - 1], cases, sizeof cases);
}
