/* A library that misbehaves on request, and that has a function of every shape in the vocabulary.
   Addresses come as integers, as they would from hostile input. */
#pragma once

#include <stddef.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef unsigned long faulty_address;

/* Stray accesses and crashes */
int faulty_peek(faulty_address address);
int faulty_peek_after_checksum(faulty_address address);
int faulty_poke(faulty_address address, int value);
long faulty_send(int descriptor, faulty_address address, size_t size);
int faulty_peek_in_thread(faulty_address address);
int faulty_start_spy(faulty_address address, int wake_descriptor, int answer_descriptor);
int faulty_over_read(const char* data, size_t size, size_t index);
int faulty_overflow(char* data, size_t size, size_t written);
enum faulty_crash {
  faulty_null,
  faulty_wild,
  faulty_trap,
  faulty_divide,
  faulty_recurse,
  faulty_abort,
  faulty_assert,
  faulty_smash,
  faulty_recurse_allocating,
  faulty_rounding_down
};
int faulty_crash(int how);
int faulty_spoil_registers(int result);
faulty_address faulty_stack_address(void);
faulty_address faulty_address_of(const char* data, size_t size);
int faulty_swap_errno(int value);
int faulty_wait(int ready_descriptor, int wake_descriptor);
int faulty_wait_then_peek(int ready_descriptor, int wake_descriptor, faulty_address address);

int faulty_peek_unfailing(faulty_address address);
int faulty_sum_twice(faulty_address address, size_t size);
int faulty_print_at(FILE* file, faulty_address address);
long faulty_dump_memory(int descriptor);
long faulty_read_through_proc(faulty_address address);

/* The heap */
faulty_address faulty_allocate(size_t size);
faulty_address faulty_resize(faulty_address block, size_t size);
int faulty_release(faulty_address block);
int faulty_use_heap(unsigned seed, int steps);
/* Twice, it allocates up to 32 blocks of 1, 2, 3... bytes and frees them. Then it peeks, unless that is at
 * zero. */
typedef void* (*faulty_allocator)(void* user, size_t size);
typedef void (*faulty_releaser)(void* user, void* block);
int faulty_use_hooks(faulty_allocator allocate, faulty_releaser release, void* user, int count,
                     faulty_address peeked);

/* It holds a file, a large block and some small ones, all touched. */
typedef struct faulty_session faulty_session;
faulty_session* faulty_open_session(faulty_address peeked);
int faulty_session_peek(faulty_session* session, faulty_address address);
int faulty_close_session(faulty_session* session);

/* Bad results */
const char* faulty_text_at(faulty_address address);
const char* faulty_bytes_at(faulty_address address, size_t size);
long faulty_claim(char* data, size_t size, long claimed);
char* faulty_unterminated(char* text, size_t size);

typedef int (*faulty_visitor)(void* user, const char* data, size_t size);
int faulty_visit(faulty_visitor visit, void* user, const char* data, size_t size);
int faulty_visit_first(faulty_visitor visit, const char* data, size_t size, const char* other,
                       size_t other_size);
int faulty_visit_at(faulty_visitor visit, void* user, faulty_address user_instead, faulty_address data);
int faulty_visit_then_peek(faulty_visitor visit, void* user, faulty_address address);
int faulty_visit_in_thread(faulty_visitor visit, void* user);
long faulty_send_with(faulty_visitor visit, int descriptor, faulty_address address);
void faulty_fill_at(faulty_address address, int value, size_t size);
int faulty_remember(faulty_visitor visit);
int faulty_visit_remembered(void);

typedef struct faulty_stream {
  char* next_out;
  size_t room;
  const char* message;
  faulty_visitor hook;
} faulty_stream;
enum faulty_tampering { faulty_move_output, faulty_raise_room, faulty_move_message, faulty_replace_hook };
int faulty_tamper(faulty_stream* stream, int how, faulty_address address);

typedef struct faulty_entry {
  int number;
  const char* name;
  long weight;
} faulty_entry;
/* Each bit of `which` is for one of the number, the name and the count. */
void faulty_fill_entry(faulty_entry* entry, int* count, unsigned which);
int faulty_peek_output(char* output, size_t size, size_t index);
/* It writes that many bytes and fails, and leaves the size as it was. */
int faulty_give_up(char* output, size_t* size, size_t written);
int faulty_visit_briefly(faulty_visitor visit);

typedef struct faulty_mixed {
  double real;
  long whole;
} faulty_mixed;
typedef struct faulty_pair {
  long left, right;
} faulty_pair;
typedef struct faulty_label {
  const char* text;
  long number;
} faulty_label;
faulty_mixed faulty_add_results(faulty_mixed (*first)(void), faulty_pair (*second)(void));
faulty_label faulty_label_at(faulty_address address);

typedef struct faulty_reader {
  const char* next;
} faulty_reader;
faulty_reader* faulty_open_reader(void);
faulty_reader* faulty_reader_at(faulty_address address);
int faulty_aim_reader(faulty_reader* reader, faulty_address address);

/* Calls to another wrapped library */
unsigned long faulty_checksum(faulty_address address, unsigned size);
int faulty_deflate_with_hooks(faulty_address peeked_by_hook);

/* The other shapes */
size_t faulty_join(const char** words, char* joined, size_t capacity);
void faulty_fill_rows(char** rows, int count, size_t width);
typedef void (*faulty_lister)(const char** words);
void faulty_list(faulty_lister list, faulty_address second);
char* faulty_duplicate(const char* text);
const char* faulty_find(const char* text, int character);
int faulty_print(FILE* file, const char* text);
typedef double (*faulty_mixer)(float a, int b, double c, long d, short e, long f, long g, long h,
                               signed char i);
double faulty_mix(faulty_mixer mix, float a, int b, double c, long d, short e, long f, long g, long h,
                  signed char i);

typedef struct faulty_box faulty_box;
int faulty_make_box(faulty_box** made);
void faulty_free_box(faulty_box** box);
void faulty_box_fill(faulty_box* box, char* output, size_t size);
void faulty_box_keep(faulty_box* box, const char* text, void* user);
int faulty_box_show(faulty_box* box, faulty_visitor visit);
typedef void (*faulty_bail)(int code);
int faulty_bail_out(faulty_bail bail, int code);

/* Declared and wrapped, as in a newer header, but not in the library. */
int faulty_from_the_future(void);

#ifdef __cplusplus
}
#endif
