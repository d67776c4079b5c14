// Fibers that yield inside callbacks, so that the calls on one thread end in any order.

#include <expat.h>
#include <ucontext.h>

#include "pictures.h"

enum { most_fibers = 150, stack_size = 256 << 10 };

static struct fiber {
  ucontext_t context;
  void (*body)(void);
  int has_ended;
} fibers[most_fibers];

static ucontext_t scheduler;
static int count, current;

static void yield(void) { MUST(swapcontext(&fibers[current].context, &scheduler) == 0); }

static void enter(void) {
  fibers[current].body();
  fibers[current].has_ended = 1;
}

static void spawn(void (*body)(void)) {
  struct fiber* fiber = &fibers[count++];
  MUST(count <= most_fibers && getcontext(&fiber->context) == 0);
  fiber->body = body;
  fiber->has_ended = 0;
  fiber->context.uc_stack = (stack_t){.ss_sp = malloc(stack_size), .ss_size = stack_size};
  fiber->context.uc_link = &scheduler;
  makecontext(&fiber->context, enter, 0);
}

static void spawn_many(int many, void (*body)(void)) {
  while (many-- != 0) spawn(body);
}

// Returns whether it ended in this turn.
static int resume(int index) {
  if (fibers[index].has_ended) return 0;
  MUST(swapcontext(&scheduler, &fibers[current = index].context) == 0);
  return fibers[index].has_ended;
}

static void run_in_turn(void) {
  for (int ended = 0, turn = 0; ended < count; ++turn) ended += resume(turn % count);
}

static void run_shuffled(void (*between)(void)) {
  unsigned seed = 1;
  for (int ended = 0; ended < count;) {
    ended += resume(rand_r(&seed) % count);
    if (between != NULL) between();
  }
}

// What a callback was given is read after the others have had their turns.
static void yield_then_print(void* parser, const char* name, const char** attributes) {
  yield();
  printf("%d:%s=%s@%ld ", current, name, attributes[1], XML_GetCurrentByteIndex(parser));
}

static void parse_with(XML_StartElementHandler handler) {
  char text[100];
  // Some end in an error.
  const int size = snprintf(text, sizeof text, "<r%d k='%d'><s k='%*d'/></r%d>", current, 3 * current,
                            current % 9, current, current % 4 == 3 ? -1 : current);
  XML_Parser parser = XML_ParserCreate(NULL);
  XML_UseParserAsHandlerArg(parser);
  XML_SetStartElementHandler(parser, handler);
  const int status = (int)XML_Parse(parser, text, size, 1);
  printf("%d ended %d %d\n", current, status, (int)XML_GetErrorCode(parser));
  XML_ParserFree(parser);
}

static void parse(void) { parse_with(yield_then_print); }

static void jump_with_message(png_structp png, png_const_charp message) {
  yield();
  printf("%d: %s\n", current, message);
  png_longjmp(png, 1);
}

// The buffer is half written while the others run.
static void read_slowly(png_structp png, png_bytep data, size_t size) {
  FILE* file = png_get_io_ptr(png);
  size_t got = fread(data, 1, size / 2, file);
  yield();
  got += fread(data + got, 1, size - got, file);
  if (got != size) png_error(png, "the picture ends early");
}

static png_byte picture[500];
static size_t picture_size;

static void read_rows(struct codec reader) {
  png_read_info(reader.png, reader.info);
  for (int y = 0; y < height; ++y) {
    png_byte row[width];
    png_read_row(reader.png, row, NULL);
    printf("%d:", current), print_bytes(row, sizeof row);
  }
  png_read_end(reader.png, NULL);
}

static int try_to_read(struct codec reader) {
  if (setjmp(png_jmpbuf(reader.png)) != 0) return 0;
  read_rows(reader);
  return 1;
}

static void decode_with(png_rw_ptr read, size_t size, size_t flipped) {
  png_byte own[sizeof picture];
  memcpy(own, picture, sizeof own);
  own[flipped] ^= 1;
  FILE* file = fmemopen(own, size, "rb");
  struct codec reader = new_reader();
  png_set_error_fn(reader.png, NULL, jump_with_message, NULL);
  png_set_read_fn(reader.png, file, read);
  const int succeeded = try_to_read(reader);
  printf("%d decoded %d\n", current, succeeded);
  png_destroy_read_struct(&reader.png, &reader.info, NULL);
  MUST(fclose(file) == 0);
}

static void decode(void) { decode_with(read_slowly, picture_size, picture_size); }

// The error is raised in the callback.
static void decode_truncated(void) {
  decode_with(read_slowly, 1 + (size_t)current * 13 % (picture_size - 1), picture_size);
}

// libpng finds this one itself, in the header.
static void decode_corrupt(void) { decode_with(read_slowly, picture_size, 16 + (size_t)current % 4); }

static void use_zlib(void) { MUST(survives_zlib(300)); }

static void parse_inside(void* parser, const char* name, const char** attributes) {
  use_zlib();
  parse();
  yield_then_print(parser, name, attributes);
}

static void decode_inside(void* parser, const char* name, const char** attributes) {
  decode_truncated();
  yield_then_print(parser, name, attributes);
}

static void parse_while_reading(png_structp png, png_bytep data, size_t size) {
  parse();
  read_slowly(png, data, size);
}

static void parse_in_parse(void) { parse_with(parse_inside); }
static void decode_in_parse(void) { parse_with(decode_inside); }
static void parse_in_decode(void) { decode_with(parse_while_reading, picture_size / 2, picture_size); }

static void make_picture(void) {
  picture_size =
      fread(picture, 1, sizeof picture - 1, sample_picture(PNG_COLOR_TYPE_GRAY, PNG_INTERLACE_NONE));
}

static void parsers_take_turns(void) { spawn_many(4, parse), run_in_turn(); }
static void many_parsers_end_in_any_order(void) { spawn_many(most_fibers, parse), run_shuffled(NULL); }
static void scheduler_makes_calls_too(void) { spawn_many(6, parse), run_shuffled(use_zlib); }
static void callbacks_make_calls_that_yield(void) { spawn_many(12, parse_in_parse), run_shuffled(NULL); }
static void decoders_take_turns(void) { make_picture(), spawn_many(4, decode), run_in_turn(); }

static void decoders_jump_past_each_other(void) {
  make_picture();
  for (int i = 0; i < 10; ++i) spawn(decode_truncated), spawn(decode), spawn(decode_corrupt);
  run_shuffled(NULL);
}

static void libraries_call_each_other(void) {
  make_picture();
  for (int i = 0; i < 6; ++i) spawn(decode_in_parse), spawn(parse_in_decode), spawn(parse), spawn(decode);
  run_shuffled(use_zlib);
}

// A call is always under way, and far more end out of order than could ever be nested.
static void calls_overlap_for_long(void) {
  for (int round = 0; round < 600; ++round) {
    const int fresh = round % 2, older = 1 - fresh;
    free(fibers[count = fresh].context.uc_stack.ss_sp);
    spawn(parse);
    resume(fresh);
    while (round != 0 && !resume(older)) continue;
  }
}

static void fiber_is_never_resumed(void) {
  spawn_many(3, parse);
  resume(0), resume(1), resume(2);
  while (!resume(1)) use_zlib();
  use_zlib();
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct named_case cases[] = {
      NAMED(parsers_take_turns),        NAMED(many_parsers_end_in_any_order),
      NAMED(scheduler_makes_calls_too), NAMED(callbacks_make_calls_that_yield),
      NAMED(decoders_take_turns),       NAMED(decoders_jump_past_each_other),
      NAMED(libraries_call_each_other), NAMED(calls_overlap_for_long),
      NAMED(fiber_is_never_resumed),
  };
  return run_case(argv[1], cases, sizeof cases);
}
