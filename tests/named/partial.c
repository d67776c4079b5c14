#include "partial.h"

#include <stdlib.h>
#include <string.h>

int counter_open(struct counter* counter) {
  *counter = (struct counter){0, strdup("name")};
  return 0;
}

int counter_add(struct counter* counter, const long* place) {
  if (*place < 0) abort();
  counter->count += *place;
  return 0;
}

int counter_close(struct counter* counter) {
  free(counter->name);
  return 0;
}

long counter_read(const struct counter* counter) { return counter->count; }
long counter_peek(long before) { return *(const volatile char*)(before + 1); }

char* counter_take_name(struct counter* counter) {
  char* name = counter->name;
  counter->name = NULL;
  return name;
}

char* counter_new_text(void) { return strdup("text"); }
int counter_is_own(long (*function)(long)) { return function == counter_peek; }

int counter_old(void);
int counter_new(void);
int counter_old(void) { return 1; }
int counter_new(void) { return 2; }
__asm__(".symver counter_old,counter_versioned@PARTIAL_1\n.symver counter_new,counter_versioned@@PARTIAL_2");
