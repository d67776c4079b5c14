// Uses of zlib that leave fields unset, or give it more room than it fills.

#include <fenv.h>

#include "cases.h"

static const char text[] = "first line\nsecond, longer line\nend";

// zlib asks only for these three before a stream is made.
static void leave_buffers_unset(z_stream* stream) {
  memset(stream, untouched, sizeof *stream);
  stream->zalloc = NULL, stream->zfree = NULL, stream->opaque = NULL;
}

static void print_buffer_fields(const z_stream* stream) {
  printf("%p %u %p %u\n", (void*)stream->next_in, stream->avail_in, (void*)stream->next_out,
         stream->avail_out);
}

static void deflate_text(z_stream* stream) {
  Bytef packed[120];
  memset(packed, untouched, sizeof packed);
  stream->next_in = (Bytef*)text, stream->avail_in = sizeof text;
  stream->next_out = packed, stream->avail_out = sizeof packed;
  printf("%d ", deflate(stream, Z_FINISH));
  print_bytes(packed, sizeof packed);
}

static void parameters_change_before_any_input(void) {
  z_stream stream;
  leave_buffers_unset(&stream);
  MUST(deflateInit(&stream, 0) == Z_OK);
  printf("%d ", deflateParams(&stream, 7, Z_RLE));
  print_buffer_fields(&stream);
  deflate_text(&stream);
}

static void parameters_change_after_a_reset(void) {
  z_stream stream;
  leave_buffers_unset(&stream);
  MUST(deflateInit(&stream, 9) == Z_OK);
  deflate_text(&stream);
  MUST(deflateReset(&stream) == Z_OK);
  memset(&stream.next_in, untouched, sizeof stream.next_in);
  memset(&stream.next_out, untouched, sizeof stream.next_out);
  stream.avail_in = stream.avail_out = 1000;
  printf("%d ", deflateParams(&stream, 1, Z_DEFAULT_STRATEGY));
  deflate_text(&stream);
}

static void stream_is_prepared_before_any_input(void) {
  z_stream stream, copy;
  leave_buffers_unset(&stream), leave_buffers_unset(&copy);
  MUST(deflateInit(&stream, 6) == Z_OK);
  printf("%d ", deflateSetDictionary(&stream, (const Bytef*)text, 10));
  printf("%d ", deflateTune(&stream, 4, 4, 16, 16));
  printf("%lu ", deflateBound(&stream, sizeof text));
  printf("%d ", deflateCopy(&copy, &stream));
  printf("%d ", deflateEnd(&stream));
  print_buffer_fields(&copy);
  deflate_text(&copy);
}

// Without an extra field its length means nothing, and the rest is only for reading a header.
static void header_with_unset_fields(void) {
  z_stream stream;
  gz_header header;
  leave_buffers_unset(&stream);
  memset(&header, untouched, sizeof header);
  header.extra = header.comment = NULL, header.name = (Bytef*)"name";
  MUST(deflateInit2(&stream, 6, Z_DEFLATED, 31, 8, Z_DEFAULT_STRATEGY) == Z_OK);
  printf("%d ", deflateSetHeader(&stream, &header));
  deflate_text(&stream);
}

static void header_is_filled_in_after_it_is_set(void) {
  z_stream stream = {0};
  Bytef name[] = "early";
  gz_header header = {.name = name};
  MUST(deflateInit2(&stream, 6, Z_DEFLATED, 31, 8, Z_DEFAULT_STRATEGY) == Z_OK);
  printf("%d ", deflateSetHeader(&stream, &header));
  header.time = 12345;
  memcpy(name, "later", sizeof name);
  deflate_text(&stream);
}

static gzFile sample_file(void) {
  gzFile file = gzopen("text.gz", "wb");
  MUST(gzputs(file, text) > 0 && gzclose(file) == Z_OK);
  return gzopen("text.gz", "rb");
}

static void last_item_is_partial(void) {
  char items[3 * sizeof text];
  for (size_t size = 5; size <= sizeof items; size *= 2) {
    gzFile file = sample_file();
    memset(items, untouched, sizeof items);
    printf("%zu ", gzfread(items, size, sizeof items / size, file));
    printf("%d ", gzclose(file));
    print_bytes(items, sizeof items);
  }
}

static void lines_are_shorter_than_their_buffer(void) {
  gzFile file = sample_file();
  char line[30];
  for (int i = 0; i < 4; ++i) {
    memset(line, untouched, sizeof line);
    printf("%d ", gzgets(file, line, sizeof line) == line);
    print_bytes(line, sizeof line);
  }
  printf("%d ", gzread(file, line, sizeof line));
  print_bytes(line, sizeof line);
}

static void rounding_mode_is_the_callers(void) {
  gzFile file = gzopen("numbers.gz", "wb");
  MUST(fesetround(FE_UPWARD) == 0 && gzprintf(file, "%.1f ", 0.21) > 0);
  MUST(fesetround(FE_DOWNWARD) == 0 && gzprintf(file, "%.1f", 0.29) > 0);
  MUST(gzclose(file) == Z_OK);
  char line[30];
  printf("%s %d\n", gzgets(gzopen("numbers.gz", "rb"), line, sizeof line), fegetround());
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct named_case cases[] = {
      NAMED(parameters_change_before_any_input),  NAMED(parameters_change_after_a_reset),
      NAMED(stream_is_prepared_before_any_input), NAMED(header_with_unset_fields),
      NAMED(header_is_filled_in_after_it_is_set), NAMED(last_item_is_partial),
      NAMED(lines_are_shorter_than_their_buffer), NAMED(rounding_mode_is_the_callers),
  };
  return run_case(argv[1], cases, sizeof cases);
}
