// A main for zlib's gzlog example, which has none: adds each line of input to the log of the given name.

#include <stdio.h>
#include <string.h>

void* gzlog_open(char* path);
int gzlog_write(void* log, void* data, size_t size);
int gzlog_compress(void* log);
int gzlog_close(void* log);

int main(int argc, char** argv) {
  void* log = argc == 2 ? gzlog_open(argv[1]) : NULL;
  if (log == NULL) return 2;
  for (char line[4096]; fgets(line, sizeof line, stdin) != NULL;) {
    if (gzlog_write(log, line, strlen(line)) != 0) return 1;
  }
  return gzlog_compress(log) != 0 || gzlog_close(log) != 0;
}
