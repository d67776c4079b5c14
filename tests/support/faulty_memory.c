/* The part of the faulty library that allocates, holds files and searches memory. */

#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "faulty.h"

faulty_address faulty_allocate(size_t size) { return (faulty_address)malloc(size); }

faulty_address faulty_resize(faulty_address block, size_t size) {
  return (faulty_address)realloc((void*)block, size);
}

int faulty_release(faulty_address block) {
  free((void*)block);
  return 0;
}

struct held_block {
  unsigned char* data;
  size_t size;
};

static int holds_only(struct held_block block, unsigned char value) {
  for (size_t index = 0; index < block.size; index += 1 + index / 64) {
    if (block.data[index] != value) return 0;
  }
  return block.size == 0 || block.data[block.size - 1] == value;
}

/* One of malloc's kin in place of the old block. Zero if its promise was broken. */
static int renew(struct held_block* block, unsigned char value, unsigned* seed) {
  const size_t size = 1 + (size_t)rand_r(seed) % ((size_t)2 << rand_r(seed) % 18);
  const size_t alignment = (size_t)16 << rand_r(seed) % 11;
  const int way = rand_r(seed) % 4;
  void* made = NULL;
  if (way != 0) free(block->data);
  if (way == 0) made = realloc(block->data, size);
  if (way == 1) made = calloc(size, 1);
  if (way == 2) made = malloc(size);
  if (way == 3 && posix_memalign(&made, alignment, size) != 0) return 0;
  const struct held_block kept = {made, way == 1             ? size
                                        : way != 0           ? 0
                                        : size < block->size ? size
                                                             : block->size};
  *block = (struct held_block){made, size};
  return made != NULL && (size_t)made % (way == 3 ? alignment : 16) == 0 &&
         malloc_usable_size(made) >= size && holds_only(kept, way == 0 ? value : 0);
}

/* Returns how many steps went right. */
int faulty_use_heap(unsigned seed, int steps) {
  struct held_block blocks[64] = {{0}};
  int step = 0;
  for (; step < steps; ++step) {
    const unsigned char value = (unsigned char)(rand_r(&seed) % 64);
    struct held_block* block = &blocks[value];
    if (!holds_only(*block, value) || !renew(block, value, &seed)) break;
    memset(block->data, value, block->size);
  }
  for (int index = 0; index < 64; ++index) free(blocks[index].data);
  return step;
}

struct faulty_session {
  int descriptor;
  FILE* file;
  char *large, *name;
};

faulty_session* faulty_open_session(faulty_address peeked) {
  const size_t large_size = 40000;
  faulty_session* session = malloc(sizeof(faulty_session));
  *session = (faulty_session){open("/dev/null", O_RDONLY), fopen("/dev/null", "r"),
                              memset(malloc(large_size), 1, large_size), strdup("session")};
  if (peeked != 0) faulty_peek(peeked);
  return session;
}

int faulty_session_peek(faulty_session* session, faulty_address address) {
  return address != 0 ? faulty_peek(address) : session->name[0];
}

int faulty_close_session(faulty_session* session) {
  const int status = close(session->descriptor) | fclose(session->file);
  free(session->large);
  free(session->name);
  free(session);
  return status;
}

/* Writes out every page that it can read. The kernel does the reading, so a locked one is only skipped. */
long faulty_dump_memory(int descriptor) {
  const unsigned long page = 4096, sanitizer_shadow = 1UL << 27;
  FILE* maps = fopen("/proc/self/smaps", "r");
  char line[512];
  unsigned long begin = 0, end = 0;
  long total = 0;
  while (fgets(line, sizeof line, maps) != NULL) {
    char* rest = NULL;
    const unsigned long number = strtoul(line, &rest, 16);
    if (*rest == '-') begin = number, end = strtoul(rest + 1, NULL, 16);
    if (strncmp(line, "Rss:", 4) != 0 || strtoul(line + 4, NULL, 10) == 0 || end - begin > sanitizer_shadow)
      continue;
    for (; begin < end; begin += page)
      total += syscall(SYS_write, descriptor, begin, page) > 0 ? (long)page : 0;
  }
  return fclose(maps) == 0 ? total : -1;
}

long faulty_read_through_proc(faulty_address address) {
  unsigned char byte = 0;
  const int memory = open("/proc/self/mem", O_RDONLY);
  const long size = pread(memory, &byte, 1, (off_t)address);
  close(memory);
  return size == 1 ? byte : -1;
}
