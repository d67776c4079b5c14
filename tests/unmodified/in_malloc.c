// A signal arrives inside malloc, and its handler makes calls for which zlib does not allocate.

#include <signal.h>

#include "cases.h"

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-signal-handler,cert-sig30-c,cert-msc54-cpp)
void* __libc_malloc(size_t size);
void __libc_free(void* block);

static volatile sig_atomic_t is_armed, is_in_malloc;
static z_stream stream;
static gzFile log_file;

void* malloc(size_t size) {
  MUST(!is_in_malloc);
  is_in_malloc = is_armed;
  if (is_armed) MUST(raise(SIGUSR1) == 0);
  is_in_malloc = is_armed = 0;
  return __libc_malloc(size);
}

void free(void* block) {
  MUST(!is_in_malloc);
  __libc_free(block);
}

static void use_zlib(int signal) {
  static Bytef text[50000], packed[1000];
  stream.next_in = text, stream.avail_in = sizeof text;
  stream.next_out = packed, stream.avail_out = sizeof packed;
  MUST(signal == SIGUSR1 && crc32(0, (const Bytef*)"a", 1) == 0xE8B7BE43);
  MUST(deflate(&stream, Z_FINISH) == Z_STREAM_END);
  MUST(gzputs(log_file, "last words") > 0 && gzflush(log_file, Z_FINISH) == Z_OK);
}

int main(void) {
  log_file = gzopen("log.gz", "w");
  MUST(gzputs(log_file, "first words") > 0 && deflateInit(&stream, 1) == Z_OK);
  MUST(signal(SIGUSR1, use_zlib) != SIG_ERR);
  is_armed = 1;
  void* volatile block = malloc(1);
  free(block);
  printf("%lu", stream.total_in);
}
// NOLINTEND(bugprone-reserved-identifier,bugprone-signal-handler,cert-sig30-c,cert-msc54-cpp)
