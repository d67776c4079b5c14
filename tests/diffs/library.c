// A library with handles, a thread of its own, and a flaw that FIXED mends.

#include "library.h"

#include <pthread.h>
#include <stdlib.h>

#include "cases.h"

struct meter {
  long total;
};

static volatile long unit = 1;
static long opened;

APART static long weight(long amount) { return amount * unit * EITHER(1, 2); }

struct meter* meter_open(void) {
  ++opened;
  return calloc(1, sizeof(struct meter));
}

long meter_add(struct meter* meter, long amount) { return meter->total += weight(amount); }
void meter_close(struct meter* meter) { free(meter); }

// The old build has no use for malloc or strlen.
long meter_opened(void) {
#ifdef FIXED
  char* volatile text = malloc(8);
  const long size = (long)strlen(strcpy(text, "four"));
  free(text);
  return opened + 100 * size;
#else
  return opened;
#endif
}

static void* weigh_often(void* unexpected) {
  for (int turn = 0; turn < 100000; ++turn) *(long*)unexpected += weight(1) > 2;
  return NULL;
}

long meter_in_thread(void) {
  pthread_t thread;
  long unexpected = 0;
  pthread_create(&thread, NULL, weigh_often, &unexpected);
  pthread_join(thread, NULL);
  return unexpected;
}

long meter_peek(unsigned long address) { return EITHER(address == 0, *(volatile char*)address); }

long meter_crash(void) { return *(volatile long*)unit; }
