// Correct uses of signals.

#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "cases.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
// NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c,cert-msc54-cpp): these handlers are the subject

static atomic_int handled, wrong;
static int ends[2];

static void count(int signal) { handled += signal != 0; }

static void handle(int signal, void (*handler)(int), int flags) {
  MUST(sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL) == 0);
}

static void tick_every(int microseconds) {
  MUST(setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL) == 0);
}

static void vfork_child_changes_handlers(void) {
  const int signals[] = {SIGABRT, SIGSEGV, SIGUSR1};
  for (int index = 0; index < 3; ++index) handle(signals[index], count, 0);
  if (vfork() == 0) {  // NOLINT(cert-pos33-c)
    _exit((signal(SIGABRT, SIG_DFL) == count) + (signal(SIGSEGV, exit) == count) +
          (signal(SIGUSR1, exit) == count) + (signal(SIGSEGV, SIG_IGN) == exit));
  }
  int status = 0;
  MUST(wait(&status) > 0);
  for (int index = 0; index < 3; ++index) MUST(raise(signals[index]) == 0);
  printf("%d %d", WEXITSTATUS(status), handled);
}

static void older_ways_to_set_handlers(void) {
  const int signals[] = {SIGFPE, SIGUSR1};
  for (const int* each = signals; each < signals + 2; ++each) {
    struct sigaction now;
    MUST(__sysv_signal(*each, count) == SIG_DFL && raise(*each) == 0);
    MUST(sigset(*each, count) == SIG_DFL && raise(*each) == 0);
    MUST(siginterrupt(*each, 1) == 0 && signal(*each, count) == count && sigaction(*each, NULL, &now) == 0);
    MUST(now.sa_handler == count && (now.sa_flags & (SA_RESTART | SA_SIGINFO)) == 0);
    MUST(sigignore(*each) == 0 && raise(*each) == 0 && signal(*each, SIG_DFL) == SIG_IGN);
  }
  MUST(sighold(SIGUSR2) == 0 && sigset(SIGUSR2, count) == SIG_HOLD && signal(SIGKILL, count) == SIG_ERR);
  printf("%d", handled);
}

static void alternate_stack_is_the_programs(void) {
  static char room[16 << 10];
  stack_t before, after;
  MUST(survives_zlib(100) && sigaltstack(&(stack_t){room, 0, sizeof room}, &before) == 0);
  MUST(sigaltstack(NULL, &after) == 0);
  printf("%d %d", before.ss_flags == SS_DISABLE, after.ss_sp == room && after.ss_size == sizeof room);
}

static void use_much_stack(int signal) {
  volatile char frame[1 << 20];
  for (size_t index = 0; index < sizeof frame; index += 1000) frame[index] = 1;
  handled += frame[0] != 0 && survives_zlib(100);
  if (signal == SIGUSR1) MUST(raise(SIGABRT) == 0);
}

static void handlers_have_the_threads_stack(void) {
  MUST(survives_zlib(100));
  handle(SIGUSR1, use_much_stack, SA_ONSTACK);
  handle(SIGABRT, use_much_stack, 0);
  MUST(raise(SIGUSR1) == 0 && raise(SIGABRT) == 0);
  printf("%d", handled);
}

static void read_is_interrupted(void) {
  char byte = 0;
  MUST(pipe(ends) == 0);
  gzFile file = gzdopen(ends[0], "r");
  handle(SIGALRM, count, 0);
  tick_every(20000);
  const int result = gzread(file, &byte, 1);
  printf("%d %d", result, errno == EINTR);
}

static void feed_at_third_tick(int signal) {
  count(signal);
  if (handled == 3) MUST(write(ends[1], "x", 1) == 1 && close(ends[1]) == 0);
}

static void read_is_restarted(void) {
  MUST(pipe(ends) == 0);
  gzFile file = gzdopen(ends[0], "r");
  handle(SIGALRM, feed_at_third_tick, SA_RESTART);
  tick_every(20000);
  printf("%c", gzgetc(file));
}

static sigjmp_buf back;
static void jump_back(int signal) { siglongjmp(back, signal); }

static void read_is_left_by_a_jump(void) {
  MUST(pipe(ends) == 0);
  gzFile file = gzdopen(ends[0], "r");
  handle(SIGALRM, jump_back, SA_RESTART);
  if (sigsetjmp(back, 1) == 0) {
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 200000}}, NULL) == 0);
    (void)gzgetc(file);
  }
  char byte = '-';
  // A reader that was left behind would be first by now.
  MUST(usleep(50000) == 0 && write(ends[1], "x", 1) == 1 && close(ends[1]) == 0 && usleep(50000) == 0);
  MUST(read(ends[0], &byte, 1) >= 0);
  printf("%c", byte);
}

static void write_to_closed_pipe(void) {
  handle(SIGPIPE, count, 0);
  for (int round = 0; round < 2; ++round) {
    MUST(pipe(ends) == 0 && close(ends[0]) == 0);
    const int result = gzclose(gzdopen(ends[1], "w"));
    printf("%d %d %d", result, errno == EPIPE, handled);
    handle(SIGPIPE, SIG_DFL, 0);
  }
}

static void check_sum(int signal) {
  count(signal);
  wrong += crc32(0, (const Bytef*)"a", 1) != 0xE8B7BE43;
  // One at a time, or a slow machine would do nothing else.
  MUST(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 100 + handled % 200}}, NULL) == 0);
}

static void calls_from_handler(void) {
  MUST(survives_zlib(100));
  handle(SIGALRM, check_sum, 0);
  check_sum(SIGALRM);
  while (handled < 3000) wrong += !survives_zlib(100) || adler32(1, (const Bytef*)"a", 1) != 0x620062;
  handle(SIGALRM, SIG_IGN, 0);
  printf("%d", wrong);
}

static void expect_next_value(int signal, siginfo_t* info, void* context) {
  wrong += signal != SIGRTMIN || context == NULL || info->si_value.sival_int != handled++;
}

static void* queue_values(void* thread) {
  for (int value = 0; value < 3000; ++value) {
    while (pthread_sigqueue(*(pthread_t*)thread, SIGRTMIN, (union sigval){.sival_int = value}) != 0)
      sched_yield();
  }
  return NULL;
}

static void queued_values_keep_their_order(void) {
  MUST(sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = expect_next_value, .sa_flags = SA_SIGINFO},
                 NULL) == 0);
  pthread_t self = pthread_self(), sender = 0;
  MUST(pthread_create(&sender, NULL, queue_values, &self) == 0);
  while (handled < 3000) wrong += compressBound(0) != 13;
  MUST(pthread_join(sender, NULL) == 0);
  printf("%d", wrong);
}

static void signal_children(int signal) {
  char path[64], numbers[256] = "";
  (void)snprintf(path, sizeof path, "/proc/self/task/%d/children", getpid());
  const int list = open(path, O_RDONLY | O_CLOEXEC);
  MUST(read(list, numbers, sizeof numbers - 1) >= 0 && close(list) == 0);
  for (char* rest = numbers; *rest != '\0'; ++rest) MUST(kill((pid_t)strtol(rest, &rest, 10), signal) == 0);
}

static void whole_unit_is_signalled(void) {
  const int signals[] = {SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGABRT, SIGPIPE, SIGSYS, SIGTSTP};
  gzFile file = gzopen("log.gz", "w");
  for (size_t index = 0; index < sizeof signals / sizeof *signals; ++index) {
    signal_children(signals[index]);
    MUST(gzputc(file, '0' + (int)index) > 0 && gzflush(file, Z_SYNC_FLUSH) == Z_OK);
  }
  char line[20];
  MUST(gzclose(file) == Z_OK);
  printf("%s", gzgets(gzopen("log.gz", "r"), line, sizeof line));
}

// For tests/systemd, which stops it.
static void logs_until_stopped(void) {
  gzFile file = gzopen("log.gz", "w");
  handle(SIGTERM, count, 0);
  MUST(gzputs(file, "started\n") > 0 && gzflush(file, Z_SYNC_FLUSH) == Z_OK);
  while (!handled) usleep(10000);
  // The unit's other processes get the signal a moment later.
  sleep(1);
  MUST(gzputs(file, "stopped\n") > 0 && gzclose(file) == Z_OK);
}

// The test stops it meanwhile.
static void reads_input(void) {
  gzFile file = gzdopen(STDIN_FILENO, "r");
  puts("ready");
  printf("%c", gzgetc(file));
}

// NOLINTEND(bugprone-signal-handler,cert-sig30-c,cert-msc54-cpp)

int main(int count_of_words, char** words) {
  const struct named_case cases[] = {NAMED(vfork_child_changes_handlers),
                                     NAMED(older_ways_to_set_handlers),
                                     NAMED(alternate_stack_is_the_programs),
                                     NAMED(handlers_have_the_threads_stack),
                                     NAMED(read_is_interrupted),
                                     NAMED(read_is_restarted),
                                     NAMED(read_is_left_by_a_jump),
                                     NAMED(write_to_closed_pipe),
                                     NAMED(calls_from_handler),
                                     NAMED(queued_values_keep_their_order),
                                     NAMED(whole_unit_is_signalled),
                                     NAMED(logs_until_stopped),
                                     NAMED(reads_input)};
  return run_case(words[count_of_words - 1], cases, sizeof cases);
}
