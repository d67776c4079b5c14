#pragma once

/* <compart/safe.h> on the ordinary heap. */

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <compart/pass_through/start.h>

/* NOLINTBEGIN: it is C too. */

/* It lies just before each block. */
struct compart_detail_block {
  void* start;
  size_t size;
};

static inline void* compart_safe_aligned_alloc(size_t alignment, size_t size) {
  struct compart_detail_block header;
  char* block;
  if (alignment > 65536 || (alignment & (alignment - 1)) != 0 || size > SIZE_MAX / 4) return NULL;
  if (alignment < 16) alignment = 16;
  header.start = calloc(1, sizeof header + alignment + size);
  header.size = size;
  if (header.start == NULL) return NULL;
  block = (char*)header.start + sizeof header;
  block += (0 - (uintptr_t)block) & (alignment - 1);
  memcpy(block - sizeof header, &header, sizeof header);
  return block;
}

static inline void* compart_safe_alloc(size_t size) { return compart_safe_aligned_alloc(1, size); }

static inline void compart_safe_free(void* block) {
  /* The compiler would drop a plain memset of what is about to be freed. */
  void* (*volatile set)(void*, int, size_t) = memset;
  struct compart_detail_block header;
  if (block == NULL) return;
  memcpy(&header, (char*)block - sizeof header, sizeof header);
  set(block, 0, header.size);
  free(header.start);
}

static inline int compart_is_safe(const void* pointer) {
  (void)pointer;
  return 0;
}

static inline void compart_with_safe_access(void (*work)(void*), void* context) { work(context); }

static inline const char* compart_backend_name(void) { return "none"; }

/* NOLINTEND */
