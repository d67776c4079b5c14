/* A C program that uses zlib, and gets compart only from a plug-in. Usage: host PLUGIN share|crash|take-keys
 */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

static void leave(int signal_number) { _exit(signal_number == SIGSEGV ? 42 : 1); }

static pthread_barrier_t loaded;
static unsigned char* safe_block;

/* It started before SAFE's key existed. */
static void* older_thread(void* unused) {
  pthread_barrier_wait(&loaded);
  safe_block[0] = 'k';
  return unused;
}

static void* call(void* plugin, const char* name) {
  void* (*function)(void) = NULL;
  *(void**)&function = dlsym(plugin, name);
  return function();
}

int main(int argc, char** argv) {
  z_stream stream = {0};
  pthread_t thread;
  if (argc != 3 || deflateInit(&stream, 1) != Z_OK || signal(SIGSEGV, leave) == SIG_ERR) return 2;
  while (strcmp(argv[2], "take-keys") == 0 && pkey_alloc(0, 0) >= 0) {
  }
  pthread_barrier_init(&loaded, NULL, 2);
  pthread_create(&thread, NULL, older_thread, NULL);

  void* plugin = dlopen(argv[1], RTLD_LAZY | RTLD_LOCAL);
  if (plugin == NULL) return 3;
  const int* calls = call(plugin, "plugin_count_deflates");
  safe_block = call(plugin, "plugin_allocate");
  dlclose(plugin);
  if (strcmp(argv[2], "crash") == 0)
    return *(volatile char*)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

  /* Setting the handler again must not displace compart's, which the older thread needs. */
  if (signal(SIGSEGV, leave) != leave) return 4;
  pthread_barrier_wait(&loaded);
  pthread_join(thread, NULL);

  unsigned char packed[64];
  stream.next_in = safe_block;
  stream.avail_in = 16;
  stream.next_out = packed;
  stream.avail_out = sizeof packed;
  return deflate(&stream, Z_FINISH) == Z_STREAM_END && *calls == 1 && deflateEnd(&stream) == Z_OK ? 0 : 5;
}
