#pragma once

// A library of which the wrapper describes only the first part.

#ifdef __cplusplus
extern "C" {
#endif

struct counter {
  long count;
  void* name;
};

int counter_open(struct counter* counter);
int counter_add(struct counter* counter, const long* place);
int counter_close(struct counter* counter);
int counter_versioned(void);

long counter_read(const struct counter* counter);
long counter_peek(long before);
// The caller frees both.
char* counter_take_name(struct counter* counter);
char* counter_new_text(void);
int counter_is_own(long (*function)(long));

#ifdef __cplusplus
}
#endif
