// Functions that start in each of the ways that matter to a redirection, and threads that never stop calling
// them. Each returns its argument, and redirects.cpp adds 100. The program answers each line of input with
// one.

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FUNCTION(name, code)                                                                            \
  int name(int);                                                                                        \
  __asm__(".pushsection .text\n.type " #name ",@function\n" #name ":" code "\n.size " #name ",.-" #name \
          "\n.popsection")

const int zero = 0;

FUNCTION(plain_a, "push %rbx; push %rbp; pause; pop %rbp; pop %rbx; mov %edi,%eax; ret");
FUNCTION(marked_, "endbr64; mov %edi,%eax; nop; nop; nop; ret");
FUNCTION(reads_a, "mov zero(%rip),%eax; add %edi,%eax; ret");
FUNCTION(branchy, "test %edi,%edi; jnz 1f; ud2; 1: mov %edi,%eax; ret");
FUNCTION(calling, "push %rbx; call is_tiny; pop %rbx; ret");
FUNCTION(is_tiny, "mov %edi,%eax; ret");
FUNCTION(looping, "xor %eax,%eax; 1: inc %eax; cmp %eax,%edi; jne 1b; ret");

static int (*const functions[])(int) = {plain_a, marked_, reads_a, branchy, calling};
enum { count = sizeof functions / sizeof *functions };
static atomic_long calls, wrong;

static void* keep_calling(void* unused) {
  for (;; ++calls) {
    for (int index = 0; index < count; ++index) wrong += functions[index](7) % 100 != 7;
  }
  return unused;
}

static void answer(char* line) {
  pthread_t thread = 0;
  if (strcmp(line, "values") == 0) {
    for (int index = 0; index < count; ++index) printf("%d ", functions[index](1));
  } else if (strcmp(line, "bytes") == 0) {
    for (const char* each = (const char*)(size_t)plain_a; each < (const char*)(size_t)looping; ++each)
      printf("%02hhx", *each);
  } else if (strcmp(line, "thread") == 0) {
    printf("%d", pthread_create(&thread, NULL, keep_calling, NULL));
  } else if (strcmp(line, "counts") == 0) {
    printf("%ld %ld", calls, wrong);
  } else if (strcmp(line, "import") == 0) {
    printf("%d", getpgrp());
  } else if (line[0] == '/') {
    printf("%d", ((int (*)(void))(size_t)dlsym(dlopen(line, RTLD_LAZY), "calls_import"))());
  } else {
    printf("%d", getpid());
  }
}

int main(void) {
  for (char line[4096]; fgets(line, sizeof line, stdin) != NULL; (void)fflush(stdout)) {
    line[strcspn(line, "\n")] = '\0';
    answer(line);
    putchar('\n');
  }
}
