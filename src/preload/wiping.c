// compart-wiping.so, for --safe openssl: a key's text passes through stdio's buffers, so freed memory is
// wiped.

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { page_size = 4096, large = 1 << 20 };

static void (*real_free)(void*);

// Writing to a large block would make its untouched pages resident.
static void wipe(char* block, size_t size) {
  char* first_page = block + (-(uintptr_t)block % page_size);
  const size_t whole_pages = size >= large ? (size_t)(block + size - first_page) / page_size * page_size : 0;
  const int error = errno;
  if (whole_pages != 0 && madvise(first_page, whole_pages, MADV_DONTNEED) == 0) {
    explicit_bzero(block, (size_t)(first_page - block));
    explicit_bzero(first_page + whole_pages, (size_t)(block + size - first_page) - whole_pages);
  } else {
    explicit_bzero(block, size);
  }
  errno = error;
}

__attribute__((constructor)) static void find_real_free(void) {
  *(void**)&real_free = dlsym(RTLD_NEXT, "free");
}

// The little that is freed before the constructor has run stays allocated, since dlsym itself may be the
// caller.
void free(void* block) {
  if (block == NULL) return;
  wipe(block, malloc_usable_size(block));
  if (real_free != NULL) real_free(block);
}

// The real one would leave the old bytes behind when it moves a block.
void* realloc(void* block, size_t size) {
  if (block == NULL) return malloc(size);
  if (size == 0) {
    free(block);
    return NULL;
  }
  const size_t room = malloc_usable_size(block);
  if (size <= room && size >= room / 2) return block;
  // At least an eighth more, so that growing byte by byte stays linear.
  void* moved = malloc(size > room && size - room < room / 8 ? room + room / 8 : size);
  if (moved == NULL) return NULL;
  memcpy(moved, block, size < room ? size : room);
  free(block);
  return moved;
}

// The program's own hooks would take OpenSSL out of SAFE again. It gets the answer that OpenSSL gives when it
// is too late.
int CRYPTO_set_mem_functions(void* allocate, void* reallocate, void* release) {
  (void)allocate, (void)reallocate, (void)release;
  return 0;
}
