#include "sample.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct notebook {
  const char* text;
  visitor visit;
  void* data;
  struct point* place;
  char page[64];
};

struct notebook* notebook_open(void) { return calloc(1, sizeof(struct notebook)); }
void notebook_close(struct notebook* book) { free(book); }
void notebook_refer(struct notebook* book, const char* text) { book->text = text; }
size_t notebook_measure(struct notebook* book) { return strlen(book->text); }
void notebook_listen(struct notebook* book, visitor visit, void* data) {
  book->visit = visit;
  book->data = data;
}
void notebook_announce(struct notebook* book) { book->visit(book->data, "news", 4); }
const char* notebook_page(struct notebook* book, size_t size) { return memset(book->page, 'p', size); }
char* notebook_blank(struct notebook* book) { return book->page; }
int notebook_first(struct notebook* book) { return *book->page; }
const char* notebook_title(struct notebook* book) { return memcpy(book->page, "title", sizeof "title"); }
const char* notebook_words(struct notebook* book) {
  return memcpy(book->page, "two\0words", sizeof "two\0words");
}
char* notebook_stamp(struct notebook* book) { return memset(book->page, 's', 8); }
void notebook_track(struct notebook* book, struct point* place) { book->place = place; }
void notebook_advance(struct notebook* book) { ++book->place->x; }

int pump_start(struct pump* stream) { return stream->left != 0; }
int pump_one(struct pump* stream) {
  --stream->left;
  return *stream->next++;
}

int tally_start(struct tally* state) {
  state->data = NULL;
  return state->place->y;
}
void tally_report(struct tally* state, visitor visit) { visit(state->data, "sum", 3); }

int sum_bytes(const char* bytes, size_t size) {
  int sum = 0;
  for (size_t i = 0; i < size; ++i) sum += bytes[i];
  return sum;
}
int last_byte(const char* bytes, size_t size) { return bytes[size - 1]; }
void fill_bytes(char* bytes, size_t size) { memset(bytes, 'f', size); }
void dot_bytes(char* bytes, size_t size) {
  for (size_t i = 0; i < size; i += 3) bytes[i] = '.';
}
void shift_bytes(char* bytes, size_t size) {
  for (size_t i = 1; i < size; ++i) bytes[i - 1] = bytes[i];
}
int sum_rows(char** rows, size_t count, size_t size) {
  int sum = 0;
  for (size_t i = 0; i < count; ++i) sum += rows[i][size - 1];
  return sum;
}
int first_of_rows(char** rows, size_t count, size_t size) { return count != 0 && size != 0 ? **rows : 0; }
size_t fill_rows(char** rows, size_t count, size_t size) {
  for (size_t i = 0; i + 1 < count; ++i) memset(rows[i], 'r', size);
  return count - 1;
}
long write_name(char* text, size_t size) { return snprintf(text, size, "name"); }
// One instruction that reads and writes, however this is compiled.
// NOLINTNEXTLINE(readability-non-const-parameter): the built-in writes it
void add_to(long* total, long amount) { __atomic_fetch_add(total, amount, __ATOMIC_RELAXED); }
void swap_point(struct point* place) { *place = (struct point){place->y, place->x}; }
void mirror_point(const struct point* from, struct point* to) { *to = (struct point){from->y, from->x}; }
void skip_space(const char** text) { *text += strspn(*text, " "); }

long read_some(int file, char* bytes, size_t size) { return read(file, bytes, size); }
long read_more(int file, char* bytes, size_t size) { return read(file, bytes, size); }

static size_t greet(char* bytes, size_t size) {
  static const char greeting[] = {'h', 'e', 'l', 'l', 'o'};
  size = size < sizeof greeting ? size : sizeof greeting;
  memcpy(bytes, greeting, size);
  return size;
}
long write_greeting(char* bytes, size_t size) { return (long)greet(bytes, size); }
int write_counted(char* bytes, size_t size, size_t* written) {
  *written = greet(bytes, size);
  return 1;
}
long write_with_scratch(char* bytes, size_t size) {
  memset(bytes, 's', size);
  return (long)greet(bytes, size);
}

int first_of_opaque(const void* bytes) { return *(const char*)bytes; }
int first_at(uintptr_t address) { return *(const char*)address; }
int sum_sheet(const struct sheet* sheets) { return *sheets->rows[0] + *sheets->rows[sheets->count - 1]; }
int first_of_label(const struct label* named) { return *named->inner.text; }

void show_digits(visitor visit, void* data) { visit(data, "0123456789", 10); }
int ask_for_byte(supplier supply) {
  char byte = '?';
  supply(&byte, 1);
  return byte;
}

int fill_block(allocator allocate, releaser release, size_t count, size_t size) {
  char* block = allocate(count, size);
  if (block == NULL) return -1;
  const char first = *(char*)memset(block, 1, count * size);
  release(block);
  return first;
}

char* make_bytes(size_t size) {
  char* bytes = malloc(size);
  return bytes != NULL ? memset(bytes, 'm', size) : NULL;
}

const int* primes(void) {
  static const int table[] = {2, 3, 5, 7};
  return table;
}

int crash_at(int address) { return *(const volatile char*)(uintptr_t)address; }
int left_out(void) { return 7; }
