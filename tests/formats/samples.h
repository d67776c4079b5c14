/* Seeded inputs, and a short way to print an output. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "../unmodified/cases.h"

enum { corruptions = 40 };

static inline uint32_t next_random(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (uint32_t)(state >> 33);
}

// Smooth with some noise, so that it compresses a little as text or as pixels.
static inline uint8_t* sample(size_t size) {
  uint8_t* bytes = malloc(size + 1);
  MUST(bytes != NULL);
  for (size_t i = 0; i < size; ++i) bytes[i] = (uint8_t)(i / 7 + i % 3 * 40 + next_random() % 4);
  return bytes;
}

static inline uint8_t* blank(size_t size) {
  uint8_t* bytes = malloc(size + 1);
  MUST(bytes != NULL);
  return memset(bytes, untouched, size);
}

// A copy with a few bytes changed, which may also be cut short.
static inline uint8_t* corrupted(const uint8_t* bytes, size_t* size) {
  uint8_t* copy = memcpy(blank(*size), bytes, *size);
  for (uint32_t count = 1 + next_random() % 3; count != 0; --count)
    copy[next_random() % (next_random() % 2 != 0 || *size < 200 ? *size : 200)] = (uint8_t)next_random();
  if (next_random() % 4 == 0) *size = 1 + next_random() % *size;
  return copy;
}

static inline void print_digest(const char* name, const void* data, size_t size) {
  uint64_t digest = 0;
  for (size_t i = 0; i < size; ++i) digest = (digest ^ ((const uint8_t*)data)[i]) * 1099511628211U + 1;
  printf("%s: %zu bytes, %016llx\n", name, size, (unsigned long long)digest);
}

// An allocator hook that shows whether all comes back.
static inline void* counted_block(void* live, size_t size) {
  ++*(long*)live;
  return malloc(size);
}
static inline void counted_free(void* live, void* block) {
  *(long*)live -= block != NULL;
  free(block);
}
