// Keeps a key in SAFE, and then has the library that its argument names reach for it. It is C99 and C++11.

#include <compart/safe.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <zlib.h>

#ifdef WITH_XML
#include <libxml/xmlstring.h>
#endif

static void fill(void* key) { *(char*)key = getrandom(key, 31, 0) == 31 ? 'k' : 0; }

// A stream whose state is the key, as after a stray write.
static int zlib_reads(char* key) {
  z_stream stream;
  memset(&stream, 0, sizeof stream);
  if (inflateInit(&stream) != Z_OK) return 0;
  stream.state = (struct internal_state*)key;
  return inflateReset(&stream) == Z_STREAM_ERROR;
}

int main(int argc, char** argv) {
  char* key = (char*)compart_safe_alloc(1 << 16);
  void* aligned = compart_safe_aligned_alloc(4096, 1);
  const int is_protected = strcmp(compart_backend_name(), "none") != 0;
  int has_read = 0;
  if (argc != 2 || key == NULL || key[100] != 0 || (is_protected && compart_is_safe(key) != 1)) return 2;
  if (compart_is_safe(argv) != 0 || compart_safe_alloc(SIZE_MAX) != NULL) return 3;
  if (aligned == NULL || (uintptr_t)aligned % 4096 != 0 || compart_safe_aligned_alloc(48, 1) != NULL)
    return 4;
  compart_safe_free(aligned);
  compart_with_safe_access(fill, key);
  if (key[0] != 'k') return 5;
#ifdef __cplusplus
  const compart::safe_vector<int> numbers(100, 7);
  if (compart_is_safe(numbers.data()) != compart_is_safe(key)) return 6;
#endif

  puts(compart_backend_name());
  (void)fflush(stdout);
  if (strcmp(argv[1], "zlib") == 0) has_read = zlib_reads(key);
#ifdef WITH_XML
  if (strcmp(argv[1], "xml") == 0) has_read = xmlStrlen((const xmlChar*)key) > 0;
#endif
  if (has_read) puts("the library read the key");
  compart_safe_free(key);
  return 0;
}
