#pragma once

// Each source here is built twice, the second time with FIXED.

#include <stdio.h>
#include <string.h>

#ifdef FIXED
#define EITHER(before, after) after
#else
#define EITHER(before, after) before
#endif

#define APART __attribute__((noinline))

// It is in driver.c's file, or a library's only export.
#ifdef __cplusplus
extern "C"
#endif
    const char*
    ask(const char* question);

static inline const char* as_text(long number) {
  static __thread char text[24];
  (void)snprintf(text, sizeof text, "%ld", number);
  return text;
}

#define ANSWER(name, number) \
  if (strcmp(question, #name) == 0) return as_text(number)
