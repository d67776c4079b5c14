// Answers each line of its input with one. The files that it is linked with define `ask`.

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char* ask(const char* question);

static atomic_long asked, unexpected;

// The line is a question, and then the answers that are right for it, each between spaces.
static void* keep_asking(void* line) {
  char* answers = strchr(line, ' ');
  char question[64];
  (void)snprintf(question, sizeof question, "%.*s", (int)(answers - (char*)line), (char*)line);
  for (;; ++asked) {
    char answer[128];
    (void)snprintf(answer, sizeof answer, " %s ", ask(question));
    if (strstr(answers, answer) == NULL) ++unexpected;
  }
  return NULL;
}

static void* ask_once(void* question) {
  printf("%s\n", ask(question));
  free(question);
  return NULL;
}

int main(void) {
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  for (char line[256]; fgets(line, sizeof line, stdin) != NULL;) {
    line[strcspn(line, "\n")] = '\0';
    pthread_t thread;
    if (strcmp(line, "pid") == 0) {
      printf("%d\n", getpid());
    } else if (strcmp(line, "counts") == 0) {
      printf("%ld %ld\n", (long)asked, (long)unexpected);
    } else if (line[0] == '*' || line[0] == '&') {
      pthread_create(&thread, NULL, line[0] == '*' ? keep_asking : ask_once, strdup(line + 1));
      puts("started");
    } else {
      puts(ask(line));
    }
  }
  _exit(0);
}
