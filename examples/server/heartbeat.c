#include "heartbeat.h"

#include <string.h>

enum { longest_reply = 1000000 };

long heartbeat_length(const char* request, size_t size) {
  long length = 0;
  for (size_t index = 0; index < size && length <= longest_reply; ++index) {
    if (request[index] == ':') return length;
    if (request[index] < '0' || request[index] > '9') break;
    length = length * 10 + (request[index] - '0');
  }
  return -1;
}

long heartbeat_reply(const char* request, size_t size, char* reply, size_t capacity) {
  const long length = heartbeat_length(request, size);
  if (length < 0 || (size_t)length > capacity) return -1;
  /* The flaw: nothing compares the length with the size of the request. */
  memcpy(reply, (const char*)memchr(request, ':', size) + 1, (size_t)length);
  return length;
}
