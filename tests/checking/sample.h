/* A library with one function for each way in which a description can be wrong. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct notebook;
struct point {
  int x, y;
};
struct pump {
  const char* next;
  size_t left;
};
struct tally {
  struct point* place;
  void* data;
};
struct sheet {
  char** rows;
  size_t count;
};
struct label {
  struct {
    const char* text;
  } inner;
};
typedef void (*visitor)(void* data, const char* bytes, size_t size);
typedef void* (*allocator)(size_t count, size_t size);
typedef void (*releaser)(void* block);
typedef void (*supplier)(char* bytes, size_t size);

struct notebook* notebook_open(void);
void notebook_close(struct notebook* book);
void notebook_refer(struct notebook* book, const char* text);
size_t notebook_measure(struct notebook* book);
void notebook_listen(struct notebook* book, visitor visit, void* data);
void notebook_announce(struct notebook* book);
const char* notebook_page(struct notebook* book, size_t size);
char* notebook_blank(struct notebook* book);
int notebook_first(struct notebook* book);
const char* notebook_title(struct notebook* book);
const char* notebook_words(struct notebook* book);
char* notebook_stamp(struct notebook* book);
void notebook_track(struct notebook* book, struct point* place);
void notebook_advance(struct notebook* book);

int pump_start(struct pump* stream);
int pump_one(struct pump* stream);

int tally_start(struct tally* state);
void tally_report(struct tally* state, visitor visit);

int sum_bytes(const char* bytes, size_t size);
int last_byte(const char* bytes, size_t size);
void fill_bytes(char* bytes, size_t size);
void dot_bytes(char* bytes, size_t size);
void shift_bytes(char* bytes, size_t size);
int sum_rows(char** rows, size_t count, size_t size);
int first_of_rows(char** rows, size_t count, size_t size);
size_t fill_rows(char** rows, size_t count, size_t size);
long write_name(char* text, size_t size);
void add_to(long* total, long amount);
void swap_point(struct point* place);
void mirror_point(const struct point* from, struct point* to);
void skip_space(const char** text);
long read_some(int file, char* bytes, size_t size);
long read_more(int file, char* bytes, size_t size);
long write_greeting(char* bytes, size_t size);
int write_counted(char* bytes, size_t size, size_t* written);
long write_with_scratch(char* bytes, size_t size);
int first_of_opaque(const void* bytes);
int first_at(uintptr_t address);
int sum_sheet(const struct sheet* sheets);
int first_of_label(const struct label* named);
void show_digits(visitor visit, void* data);
int ask_for_byte(supplier supply);
int fill_block(allocator allocate, releaser release, size_t count, size_t size);
char* make_bytes(size_t size);
const int* primes(void);
int crash_at(int address);
int left_out(void);

/* In a library of its own. */
int bare_answer(void);

#ifdef __cplusplus
}
#endif
