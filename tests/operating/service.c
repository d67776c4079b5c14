// A service with workers that knows nothing of compart. Each line of its input is a command, for its newest
// worker if it starts with ">".

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

// Returns whether it worked. With a wild pointer, zlib crashes.
static int packs(const void* text) {
  unsigned char packed[64];
  uLongf size = sizeof packed;
  return compress(packed, &size, text, 4) == Z_OK;
}

static void serve(FILE* in, FILE* out);

static struct {
  pid_t id;
  FILE *to, *from;
} workers[16];
static int count;

static pid_t add_worker(void) {
  int down[2], up[2];
  if (pipe(down) != 0 || pipe(up) != 0) return -1;
  const pid_t child = fork();
  if (child == 0) {
    count = 0;
    close(down[1]);
    serve(fdopen(down[0], "r"), fdopen(up[1], "w"));
  }
  close(down[0]);
  close(up[1]);
  workers[count].id = child;
  workers[count].to = fdopen(down[1], "w");
  workers[count++].from = fdopen(up[0], "r");
  return child;
}

static void pass_on(const char* line, FILE* out) {
  char answer[64];
  (void)fputs(line, workers[count - 1].to);
  (void)fflush(workers[count - 1].to);
  if (fgets(answer, sizeof answer, workers[count - 1].from) != NULL) {
    (void)fputs(answer, out);
  } else {
    waitpid(workers[--count].id, NULL, 0);
    (void)fclose(workers[count].to);
    (void)fclose(workers[count].from);
    (void)fputs("ended\n", out);
  }
}

static void serve(FILE* in, FILE* out) {
  for (char line[64]; fflush(out) == 0 && fgets(line, sizeof line, in) != NULL;) {
    if (line[0] == '>') {
      pass_on(line + 1, out);
    } else if (strcmp(line, "exit\n") == 0) {
      exit(0);
    } else if (strcmp(line, "_exit\n") == 0) {
      _exit(0);
    } else if (strcmp(line, "give up\n") == 0) {
      _Exit(1);
    } else if (strcmp(line, "exec\n") == 0) {
      execlp("sleep", "sleep", "1", NULL);
    } else if (strcmp(line, "die\n") == 0) {
      (void)raise(SIGKILL);
    } else {
      const int answer = strcmp(line, "pid\n") == 0 ? getpid()
                         : strcmp(line, "fork\n") == 0
                             ? add_worker()
                             : packs(strcmp(line, "attack\n") == 0 ? (void*)8 : "text");
      (void)fprintf(out, "%d\n", answer);
    }
  }
  _exit(0);
}

int main(void) { serve(stdin, stdout); }
