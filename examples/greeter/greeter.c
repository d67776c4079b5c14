#include "greeter.h"

#include <string.h>

enum { greeting_size = 32 };

static const _Alignas(greeting_size) char greetings[][greeting_size] = {"Hello", "Good morning"};

int greeter_reply(long index, char* reply, size_t capacity) {
  if (capacity < greeting_size) return -1;
  /* The flaw: nothing checks the index. */
  memcpy(reply, (const char*)(greeter_table_address() + (unsigned long)index * greeting_size), greeting_size);
  return (int)strnlen(reply, greeting_size);
}

unsigned long greeter_table_address(void) { return (unsigned long)greetings; }
