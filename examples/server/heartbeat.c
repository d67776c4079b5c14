#include "heartbeat.h"

#include <stdlib.h>
#include <string.h>

enum { longest_reply = 1000000, record_size = 20 };

long heartbeat_length(const char* request, size_t size) {
  long length = 0;
  for (size_t index = 0; index < size && length <= longest_reply; ++index) {
    if (request[index] == ':') return length;
    if (request[index] < '0' || request[index] > '9') break;
    length = length * 10 + (request[index] - '0');
  }
  return -1;
}

/* A second flaw, which stays within the library's own memory: a long text leaves no room for the zero. */
static int wants_reply(const char* text, size_t size) {
  char* start = calloc(record_size, 1);
  if (start == NULL) return 0;
  strncat(start, text, size < record_size ? size : record_size);
  const int found = strcmp(start, "bye") != 0;
  free(start);
  return found;
}

long heartbeat_reply(const char* request, size_t size, char* reply, size_t capacity) {
  const long length = heartbeat_length(request, size);
  if (length < 0 || (size_t)length > capacity) return -1;
  const char* text = (const char*)memchr(request, ':', size) + 1;
  if (!wants_reply(text, (size_t)(request + size - text))) return 0;
  /* The flaw: nothing compares the length with the size of the request. */
  memcpy(reply, text, (size_t)length);
  return length;
}
