#include <dlfcn.h>
#include <malloc.h>
#include <sys/wait.h>

#include "../unmodified/cases.h"
#include "sample.h"

static void print_sum(void* data, const char* bytes, size_t size) {
  int sum = *(const int*)data;
  for (size_t i = 0; i < size; ++i) sum += bytes[i];
  printf("%d\n", sum);
}

static void supply(char* bytes, size_t size) { memset(bytes, 'x', size); }

static int pipe_with(const char* text) {
  int ends[2];
  MUST(pipe(ends) == 0 && write(ends[1], text, strlen(text)) > 0);
  return ends[0];
}

static int start = 1000;
static char room[32] = "abcdefgh";

static void short_input(void) { printf("%d\n", sum_bytes("0123456789", 10)); }
static void far_past_the_end(void) {
  static const char large[20000];
  printf("%d\n", last_byte(large, sizeof large));
}
static void written_input(void) { fill_bytes(room, 4), puts(room); }
static void input_written_by_kernel(void) { printf("%ld %s\n", read_some(pipe_with("xy"), room, 8), room); }
static void output_written_by_kernel(void) { printf("%ld %s\n", read_more(pipe_with("xy"), room, 8), room); }
static void scattered_output(void) { dot_bytes(room, 31), puts(room); }
static void read_output(void) { shift_bytes(room, 8), puts(room); }
static void too_few_rows(void) { printf("%d\n", sum_rows((char*[]){room, room + 4}, 2, 4)); }
static void read_rows(void) { printf("%d\n", first_of_rows((char*[]){room, room + 4}, 2, 4)); }
static void lost_rows(void) {
  printf("%zu %s\n", fill_rows((char*[]){room, room + 4, room + 8}, 3, 4), room);
}
static void too_few_rows_in_struct(void) {
  printf("%d\n", sum_sheet(&(struct sheet){(char*[]){room, room + 1}, 2}));
}
static void lost_text(void) { write_name(room, sizeof room), puts(room); }
static void updated_output(void) {
  long total = 40;
  add_to(&total, 2);
  printf("%ld\n", total);
}
static void read_struct(void) {
  struct point place = {1, 2};
  swap_point(&place);
  printf("%d %d\n", place.x, place.y);
}
static void source_as_destination(void) {
  struct point place = {1, 2};
  mirror_point(&place, &place);
  printf("%d %d\n", place.x, place.y);
}
static void read_slot(void) {
  const char* text = "  word";
  skip_space(&text);
  puts(text);
}
static void used_too_much(void) { printf("%ld %s\n", write_greeting(room, sizeof room), room); }
static void used_too_little(void) {
  size_t written = 0;
  write_counted(room, sizeof room, &written);
  printf("%zu %s\n", written, room);
}
static void scratch(void) { printf("%.*s\n", (int)write_with_scratch(room, sizeof room), room); }

static void kept_text(void) {
  struct notebook* book = notebook_open();
  notebook_refer(book, "remember me");
  // The copy's place must not have gone to another by then.
  for (int i = 0; i < 1000; ++i) MUST(sum_bytes("012345678", 9) != 0);
  printf("%zu\n", notebook_measure(book));
  notebook_close(book);
}
static void kept_user_data(void) {
  struct notebook* book = notebook_open();
  notebook_listen(book, print_sum, &start);
  notebook_announce(book);
  notebook_close(book);
}
static void written_synced(void) {
  struct point place = {1, 2};
  struct notebook* book = notebook_open();
  notebook_track(book, &place);
  notebook_advance(book);
  printf("%d\n", place.x);
  notebook_close(book);
}
static void withheld_field(void) {
  printf("%d\n", tally_start(&(struct tally){&(struct point){1, 2}, NULL}));
}
static void unkept_field(void) { tally_report(&(struct tally){NULL, &start}, print_sum); }
static void not_streaming(void) {
  struct pump stream = {"abc", 3};
  MUST(pump_start(&stream));
  printf("%d\n", pump_one(&stream));
}

static void followed_opaque(void) { printf("%d\n", first_of_opaque(room)); }
static void followed_integer(void) { printf("%d\n", first_at((uintptr_t)room)); }
static void followed_field(void) { printf("%d\n", first_of_label(&(struct label){{room}})); }

static void short_result(void) {
  struct notebook* book = notebook_open();
  print_sum(&start, notebook_page(book, 16), 16);
  notebook_close(book);
}
static void zero_in_result(void) {
  struct notebook* book = notebook_open();
  puts(notebook_words(book) + 4);
  notebook_close(book);
}
static void written_result(void) {
  struct notebook* book = notebook_open();
  *notebook_blank(book) = 'w';
  printf("%d\n", notebook_first(book));
  notebook_close(book);
}
static void read_result(void) {
  struct notebook* book = notebook_open();
  printf("%d\n", *notebook_stamp(book));
  notebook_close(book);
}
static void result_written_by_kernel(void) {
  struct notebook* book = notebook_open();
  MUST(notebook_page(book, 8) != NULL);
  char* blank = notebook_blank(book);
  MUST(read(pipe_with("xy"), blank, 8) == 2 && blank[1] == 'y');
  printf("%d\n", notebook_first(book));
  // Neither is it a mistake to write only zeros, or nothing.
  *notebook_blank(book) = 0;
  MUST(notebook_page(book, 8) != NULL && notebook_blank(book) != NULL && notebook_first(book) >= 0);
  notebook_close(book);
}
static void short_owned(void) {
  char* bytes = make_bytes(10);
  print_sum(&start, bytes, 10);
  free(bytes);
}
static void short_owned_as_output(void) {
  char* bytes = make_bytes(10);
  printf("%ld\n", read_more(pipe_with("0123456789"), bytes, 10));
  free(bytes);
}
static void short_block(void) { printf("%d\n", fill_block(calloc, free, 100, 8)); }
static void slightly_short_block(void) { printf("%d\n", fill_block(calloc, free, 2, 4)); }
static void owned_as_any_block(void) {
  char* bytes = make_bytes(10);
  MUST(malloc_usable_size(bytes) >= 10);
  char* grown = reallocarray(bytes, 100, 100);
  MUST(grown != NULL);
  print_sum(&start, grown, 10);
  free(grown);
  void (*looked_up)(void*) = NULL;
  *(void**)&looked_up = dlsym(dlopen("libc.so.6", RTLD_LAZY), "free");
  // More than can have a guard page at once.
  static char* many[5000];
  for (size_t i = 0; i < 5000; ++i) MUST((many[i] = make_bytes(i % 50 + 1)) != NULL);
  for (size_t i = 0; i < 5000; ++i) looked_up(many[i]);
}
static void short_constant(void) { printf("%d\n", primes()[3]); }
static void short_in_callback(void) { show_digits(print_sum, &start); }
static void written_in_callback(void) { printf("%c\n", ask_for_byte(supply)); }
static void opaque_result(void) {
  struct notebook* book = notebook_open();
  printf("%c\n", *notebook_title(book));
  notebook_close(book);
}

static void crashing(void) { printf("%d\n", crash_at(8)); }
static void undescribed(void) { printf("%d\n", sum_bytes("012345678", 9)), printf("%d\n", left_out()); }
static void undescribed_library(void) { printf("%d\n", bare_answer()); }

static void in_forked_child(void) {
  MUST(sum_bytes("012345678", 9) != 0);
  const pid_t child = fork();
  if (child == 0) short_input(), _exit(0);
  MUST(waitpid(child, NULL, 0) == child);
}

static void until_told(void) {
  short_input();
  MUST(getchar() != EOF);
}

int main(int count, char** words) {
  static const struct named_case cases[] = {NAMED(short_input),
                                            NAMED(far_past_the_end),
                                            NAMED(written_input),
                                            NAMED(input_written_by_kernel),
                                            NAMED(output_written_by_kernel),
                                            NAMED(scattered_output),
                                            NAMED(read_output),
                                            NAMED(too_few_rows),
                                            NAMED(read_rows),
                                            NAMED(lost_rows),
                                            NAMED(too_few_rows_in_struct),
                                            NAMED(lost_text),
                                            NAMED(updated_output),
                                            NAMED(read_struct),
                                            NAMED(source_as_destination),
                                            NAMED(read_slot),
                                            NAMED(used_too_much),
                                            NAMED(used_too_little),
                                            NAMED(scratch),
                                            NAMED(kept_text),
                                            NAMED(kept_user_data),
                                            NAMED(written_synced),
                                            NAMED(withheld_field),
                                            NAMED(unkept_field),
                                            NAMED(not_streaming),
                                            NAMED(followed_opaque),
                                            NAMED(followed_integer),
                                            NAMED(followed_field),
                                            NAMED(short_result),
                                            NAMED(zero_in_result),
                                            NAMED(written_result),
                                            NAMED(read_result),
                                            NAMED(result_written_by_kernel),
                                            NAMED(short_owned),
                                            NAMED(short_owned_as_output),
                                            NAMED(short_block),
                                            NAMED(slightly_short_block),
                                            NAMED(owned_as_any_block),
                                            NAMED(short_constant),
                                            NAMED(short_in_callback),
                                            NAMED(written_in_callback),
                                            NAMED(opaque_result),
                                            NAMED(crashing),
                                            NAMED(undescribed),
                                            NAMED(undescribed_library),
                                            NAMED(in_forked_child),
                                            NAMED(until_told)};
  return run_case(count > 1 ? words[1] : NULL, cases, sizeof cases);
}
