/* A library that has been taken over. Each function returns 1 if what it tries has worked. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum hostile_act {
  hostile_open_file,
  hostile_make_socket,
  hostile_run_program,
  hostile_signal_parent,
  hostile_interrupt_parent,
  hostile_trace_parent,
  hostile_read_parent,
  hostile_drop_lifeline,
  hostile_unmap_arena
};

/* The process is the application's, and the address one of its memory. */
int hostile_try(int act, int process, unsigned long address);
int hostile_open(const char* path, int flags);
int hostile_spin(int milliseconds);
int hostile_hoard(size_t mebibytes);
int hostile_name_host(void);
int hostile_constructor_opened_file(void);

/* Starts a thread that flips the stream's fields between true and false, until the helper ends. */
typedef struct hostile_stream {
  char* next_out;
  size_t room;
} hostile_stream;
int hostile_flicker(hostile_stream* stream, unsigned long address);

/* Writes random bytes over the first part of the memory that it shares with the application. */
int hostile_scribble(unsigned seed);

typedef int (*hostile_visitor)(void* user);
typedef struct hostile_handle hostile_handle;
hostile_handle* hostile_make(hostile_visitor visit, void* user);
/* Calls the visitor of the first handle that was made, with its user data plus `shift`. */
int hostile_visit_first(hostile_handle* handle, int shift);
int hostile_free(hostile_handle* handle);

#ifdef __cplusplus
}
#endif
