/* A library with Heartbleed's flaw. A request is "LENGTH:PAYLOAD", and the reply is the payload. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Both return the length of the reply, or -1. */
long heartbeat_length(const char* request, size_t size);
long heartbeat_reply(const char* request, size_t size, char* reply, size_t capacity);

#ifdef __cplusplus
}
#endif
