/* A small C library with a deliberate flaw. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Copies greeting number `index` into `reply`, and returns its length, or -1. */
int greeter_reply(long index, char* reply, size_t capacity);

/* Where the greetings are, as a real attacker would learn from another flaw. */
unsigned long greeter_table_address(void);

#ifdef __cplusplus
}
#endif
