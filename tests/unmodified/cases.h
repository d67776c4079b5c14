/* A plain program that runs the case that its first argument names. With none, it lists them. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

struct named_case {
  const char* name;
  void (*run)(void);
};
#define NAMED(run) \
  { #run, run }

#define MUST(condition) ((condition) ? (void)0 : give_up(#condition))

static inline void give_up(const char* condition) {
  // NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c,cert-msc54-cpp): the test has failed anyway
  (void)fprintf(stderr, "expected %s (errno %d)\n", condition, errno);
  _exit(99);
}

// tmpfile would need /tmp, which an emulated machine cannot write to.
static inline FILE* scratch_file(void) {
  FILE* file = fdopen(memfd_create("scratch", 0), "w+");
  MUST(file != NULL);
  return file;
}

static inline int survives_zlib(size_t size) {
  unsigned char *text = calloc(size, 1), *packed = malloc(size + 100);
  uLongf packed_size = size + 100, again = size;
  MUST(text != NULL && packed != NULL);
  text[size - 1] = 7;
  int is_same = compress2(packed, &packed_size, text, size, 1) == Z_OK;
  text[size - 1] = 0;
  is_same = is_same && uncompress(text, &again, packed, packed_size) == Z_OK && text[size - 1] == 7;
  free(text);
  free(packed);
  return is_same;
}

// What an output holds before a call, so that a part that was left alone shows.
enum { untouched = 0xA5 };

static inline void print_bytes(const void* data, size_t size) {
  for (size_t i = 0; i < size; ++i) printf("%02x", ((const unsigned char*)data)[i]);
  putchar('\n');
}

static inline int run_case(const char* name, const struct named_case* first, size_t size) {
  MUST(setvbuf(stdout, NULL, _IONBF, 0) == 0);
  for (const struct named_case* each = first; each < first + size / sizeof *first; ++each) {
    if (name == NULL) puts(each->name);
    if (name == NULL || strcmp(each->name, name) != 0) continue;
    each->run();
    return 0;
  }
  return name == NULL ? 0 : 2;
}
