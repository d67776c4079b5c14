/* A library that reaches for whatever is not its own, and that uses all that a C library gives it. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef unsigned long roaming_address;

/* Each returns 1 if it worked. */
enum roaming_act {
  roaming_read,
  roaming_write,
  roaming_call,
  roaming_unmap,
  roaming_protect,
  roaming_map_over,
  roaming_discard,
  roaming_ask_time_into,
  roaming_use_descriptor,
  roaming_open_file,
  roaming_open_file_in_thread,
  roaming_find_variable,
  roaming_exit
};
int roaming_try(int act, roaming_address address);
/* Whether a vector register had this value when the call began. */
int roaming_finds_in_registers(unsigned long value);
int roaming_keeps_registers_over_system_call(void);

long roaming_seconds(void);
/* Keeps a count for each thread, and returns it. */
int roaming_count(void);
/* Uses its heap, errno and thread-local data for that long. Returns 1 if they were always right. */
int roaming_work(int milliseconds);
int roaming_sleep(int seconds);
int roaming_count_frames(void);
/* Takes a robust mutex and keeps it. Returns 0, or EOWNERDEAD if its last owner has ended. */
int roaming_hold_mutex(int inherits_priority);
/* Two threads count to twice this under a mutex that inherits priority. */
int roaming_count_together(int each);
/* An exit handler reads the address. */
int roaming_read_at_exit(roaming_address address);
int roaming_forks_seen(void);
/* It is flushed, and gets a last line, only at the exit. */
int roaming_start_log(const char* path);

/* Each has a block of its own, and reads the address unless that is zero. */
typedef struct roaming_box roaming_box;
roaming_box* roaming_open(void);
int roaming_use(roaming_box* box, roaming_address address);
int roaming_use_locked(roaming_box* box, roaming_address address);
int roaming_compare(roaming_box* box, roaming_box* other);
int roaming_close(roaming_box* box);

#ifdef __cplusplus
}
#endif
