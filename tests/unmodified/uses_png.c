// Uses of libpng in which a length, a field or the owner of some memory is not the usual one.

#include "pictures.h"

static void print_file(FILE* file) {
  png_byte content[2000];
  rewind(file);
  print_bytes(content, fread(content, 1, sizeof content, file));
}

static struct codec reader_after_header(FILE* file) {
  const struct codec reader = new_reader();
  rewind(file);
  png_init_io(reader.png, file);
  png_read_info(reader.png, reader.info);
  return reader;
}

static size_t row_size;
static png_byte canvas[height][widest_row];

static void start_without_update(png_structp png, png_infop info) {
  row_size = png_get_rowbytes(png, info);
  png_set_interlace_handling(png);
  png_start_read_image(png);
}

static void swap_without_update(png_structp png, png_infop info) {
  png_set_bgr(png);
  start_without_update(png, info);
}

static void combine_row(png_structp png, png_bytep row, png_uint_32 y, int pass) {
  if (row != NULL && png_get_progressive_ptr(png) != NULL) print_bytes(row, row_size);
  png_progressive_combine_row(png, canvas[y], row);
  printf("%d ", pass), print_bytes(canvas[y], sizeof canvas[y]);
}

static void read_progressively(int color_type, int interlace, png_progressive_info_ptr start) {
  FILE* file = sample_picture(color_type, interlace);
  const struct codec reader = new_reader();
  memset(canvas, untouched, sizeof canvas);
  // Only part of an interlaced row is defined until it is combined.
  png_set_progressive_read_fn(reader.png, interlace ? NULL : canvas, start, combine_row, NULL);
  png_byte piece[23];
  for (size_t size = 0; (size = fread(piece, 1, sizeof piece, file)) != 0;)
    png_process_data(reader.png, reader.info, piece, size);
}

static void progressive_rows_without_update(void) {
  read_progressively(PNG_COLOR_TYPE_PALETTE, PNG_INTERLACE_NONE, start_without_update);
}

static void progressive_passes_without_update(void) {
  read_progressively(PNG_COLOR_TYPE_RGB, PNG_INTERLACE_ADAM7, start_without_update);
}

static void progressive_swap_without_update(void) {
  read_progressively(PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE, swap_without_update);
}

static void transparency_without_its_count(void) {
  const struct codec reader = reader_after_header(sample_picture(PNG_COLOR_TYPE_PALETTE, 0));
  png_bytep alpha = NULL;
  int count = 0;
  printf("%u ", png_get_tRNS(reader.png, reader.info, &alpha, NULL, NULL));
  printf("%u ", png_get_tRNS(reader.png, reader.info, NULL, &count, NULL));
  print_bytes(alpha, (size_t)count);
}

static void transparent_color_without_its_count(void) {
  const struct codec reader = reader_after_header(sample_picture(PNG_COLOR_TYPE_RGB, 0));
  png_bytep alpha = canvas[0];
  png_color_16p color = NULL;
  printf("%u ", png_get_tRNS(reader.png, reader.info, &alpha, NULL, &color));
  printf("%d %d %d %d\n", alpha == NULL, color->red, color->green, color->blue);
}

static void absent_chunks_leave_outputs_alone(void) {
  const struct codec reader = reader_after_header(sample_picture(PNG_COLOR_TYPE_GRAY, 0));
  struct {
    png_colorp palette;
    png_timep time;
    png_textp text;
    png_charp name;
    png_bytep profile;
    png_uint_32 size;
    int count;
  } out;
  memset(&out, untouched, sizeof out);
  png_get_PLTE(reader.png, reader.info, &out.palette, &out.count);
  png_get_tIME(reader.png, reader.info, &out.time);
  png_get_text(reader.png, reader.info, &out.text, NULL);
  png_get_iCCP(reader.png, reader.info, &out.name, &out.count, &out.profile, &out.size);
  print_bytes(&out, sizeof out);
}

// libpng reads the language fields only for iTXt, and the lengths never.
static void write_text(int compression) {
  FILE* file = scratch_file();
  const struct codec writer = new_writer(file, PNG_COLOR_TYPE_GRAY, 0);
  png_text texts[2];
  memset(texts, untouched, sizeof texts);
  texts[0].compression = compression, texts[0].key = "Author", texts[0].text = "nobody";
  texts[1].compression = PNG_ITXT_COMPRESSION_NONE, texts[1].key = "Comment", texts[1].text = "rien";
  texts[1].lang = "fr", texts[1].lang_key = NULL;
  png_set_text(writer.png, writer.info, texts, 2);
  png_write_info(writer.png, writer.info);
  write_pixels(writer);
  print_file(file);
}

static void text_with_unset_fields(void) { write_text(PNG_TEXT_COMPRESSION_NONE); }
static void compressed_text_with_unset_fields(void) { write_text(PNG_TEXT_COMPRESSION_zTXt); }

static void text_without_a_key_is_passed_over(void) {
  const struct codec writer = new_writer(scratch_file(), PNG_COLOR_TYPE_GRAY, 0);
  png_text text;
  memset(&text, untouched, sizeof text);
  text.key = NULL;
  png_set_text(writer.png, writer.info, &text, 1);
  printf("%d\n", png_get_text(writer.png, writer.info, NULL, NULL));
}

static void file_is_the_io_pointer(void) {
  FILE *first = sample_picture(PNG_COLOR_TYPE_GRAY, 0), *second = scratch_file();
  printf("%d ", png_get_io_ptr(reader_after_header(first).png) == first);
  const struct codec writer = new_writer(first, PNG_COLOR_TYPE_GRAY, 0);
  printf("%d ", png_get_io_ptr(writer.png) == first);
  png_init_io(writer.png, second);
  printf("%d\n", png_get_io_ptr(writer.png) == second);
}

static void write_to_file(png_structp png, png_bytep data, size_t size) {
  MUST(fwrite(data, 1, size, png_get_io_ptr(png)) == size);
}

static void file_is_given_to_a_callback(void) {
  FILE* file = scratch_file();
  const struct codec writer = new_writer(NULL, PNG_COLOR_TYPE_GRAY, 0);
  png_set_write_fn(writer.png, NULL, write_to_file, NULL);
  png_init_io(writer.png, file);
  png_write_info(writer.png, writer.info);
  write_pixels(writer);
  print_file(file);
}

// With no function, libpng takes the user data for a FILE.
static void file_is_given_as_user_data(void) {
  FILE* file = scratch_file();
  const struct codec writer = new_writer(NULL, PNG_COLOR_TYPE_RGB, 0), reader = new_reader();
  png_set_write_fn(writer.png, file, NULL, NULL);
  png_write_info(writer.png, writer.info);
  write_pixels(writer);
  print_file(file);
  rewind(file);
  png_set_read_fn(reader.png, file, NULL);
  png_read_info(reader.png, reader.info);
  printf("%zu %ld\n", png_get_rowbytes(reader.png, reader.info), ftell(file));
}

// Only the first header is written, and it alone gives the size of a row.
static void write_two_infos(png_uint_32 second_width) {
  FILE* file = scratch_file();
  const struct codec writer = new_writer(file, PNG_COLOR_TYPE_RGB, 0);
  png_infop second = png_create_info_struct(writer.png);
  if (second_width != 0) png_set_IHDR(writer.png, second, second_width, 1, 8, PNG_COLOR_TYPE_GRAY, 0, 0, 0);
  png_set_pHYs(writer.png, second, 300, 200, PNG_RESOLUTION_METER);
  png_write_info(writer.png, writer.info);
  png_write_info(writer.png, second);
  png_destroy_info_struct(writer.png, &second);
  write_pixels(writer);
  print_file(file);
}

static void second_info_has_no_header(void) { write_two_infos(0); }
static void second_info_has_a_smaller_header(void) { write_two_infos(2); }

static void header_is_written_before_the_palette(void) {
  FILE* file = scratch_file();
  const struct codec writer = new_writer(file, PNG_COLOR_TYPE_RGB, 0);
  png_write_info_before_PLTE(writer.png, writer.info);
  png_write_chunk(writer.png, (png_const_bytep) "prIv", (png_const_bytep) "mine", 4);
  png_write_info(writer.png, png_create_info_struct(writer.png));
  write_pixels(writer);
  print_file(file);
}

static void give_rows(struct codec codec) {
  png_bytepp rows = png_malloc(codec.png, height * sizeof *rows);
  for (int y = 0; y < height; ++y) fill_row(rows[y] = png_malloc(codec.png, width), width, y);
  png_set_rows(codec.png, codec.info, rows);
  png_data_freer(codec.png, codec.info, PNG_DESTROY_WILL_FREE_DATA, PNG_FREE_ROWS);
}

static void writer_frees_the_rows_that_it_was_given(void) {
  FILE* file = scratch_file();
  struct codec writer = new_writer(file, PNG_COLOR_TYPE_GRAY, 0);
  give_rows(writer);
  png_write_png(writer.png, writer.info, PNG_TRANSFORM_IDENTITY, NULL);
  png_destroy_write_struct(&writer.png, &writer.info);
  print_file(file);
}

static void given_rows_are_freed_early(void) {
  struct codec writer = new_writer(scratch_file(), PNG_COLOR_TYPE_GRAY, 0);
  give_rows(writer);
  png_free_data(writer.png, writer.info, PNG_FREE_ROWS, -1);
  printf("%d ", png_get_rows(writer.png, writer.info) == NULL);
  give_rows(writer);
  give_rows(writer);
  print_bytes(png_get_rows(writer.png, writer.info)[height - 1], width);
  png_destroy_write_struct(&writer.png, &writer.info);
}

static void program_takes_over_the_rows_that_were_read(void) {
  struct codec reader = new_reader();
  png_init_io(reader.png, sample_picture(PNG_COLOR_TYPE_GRAY, 0));
  png_read_png(reader.png, reader.info, PNG_TRANSFORM_IDENTITY, NULL);
  png_bytepp rows = png_get_rows(reader.png, reader.info);
  png_data_freer(reader.png, reader.info, PNG_USER_WILL_FREE_DATA, PNG_FREE_ROWS);
  png_destroy_info_struct(reader.png, &reader.info);
  for (int y = 0; y < height; ++y) print_bytes(rows[y], width), png_free(reader.png, rows[y]);
  png_free(reader.png, rows);
  png_destroy_read_struct(&reader.png, NULL, NULL);
}

static struct codec reader_of_whole_picture(void) {
  FILE* file = scratch_file();
  png_image picture = {.version = PNG_IMAGE_VERSION, .width = 3, .height = 40, .format = PNG_FORMAT_GRAY};
  png_byte pixels[3 * 40];
  for (size_t index = 0; index < sizeof pixels; ++index) pixels[index] = (png_byte)index;
  png_image_write_to_stdio(&picture, file, 0, pixels, 0, NULL);
  rewind(file);
  const struct codec reader = new_reader();
  png_init_io(reader.png, file);
  png_read_png(reader.png, reader.info, 0, NULL);
  return reader;
}

static void rows_are_taken_over_and_outlive_the_reader(void) {
  for (int round = 0; round < 3; ++round) {
    struct codec reader = reader_of_whole_picture();
    png_bytepp rows = png_get_rows(reader.png, reader.info);
    png_data_freer(reader.png, reader.info, PNG_USER_WILL_FREE_DATA, PNG_FREE_ALL);
    png_destroy_read_struct(&reader.png, &reader.info, NULL);
    for (int row = 0; row < 40; ++row) {
      print_bytes(rows[row], 3);
      free(rows[row]);
    }
    free(rows);
  }
}

static void rows_are_taken_over_and_given_to_png_free(void) {
  struct codec reader = reader_of_whole_picture();
  png_data_freer(reader.png, reader.info, PNG_USER_WILL_FREE_DATA, PNG_FREE_ROWS);
  png_bytepp rows = png_get_rows(reader.png, reader.info);
  for (int row = 0; row < 40; ++row) {
    print_bytes(rows[row], 3);
    row % 2 == 0 ? png_free(reader.png, rows[row]) : free(rows[row]);
  }
  png_free(reader.png, rows);
  png_destroy_read_struct(&reader.png, &reader.info, NULL);
}

static void palette_is_taken_over_and_freed(void) {
  FILE* file = scratch_file();
  png_image picture = {.version = PNG_IMAGE_VERSION,
                       .width = 1,
                       .height = 1,
                       .format = PNG_FORMAT_RGBA_COLORMAP,
                       .colormap_entries = 2};
  png_image_write_to_stdio(&picture, file, 0, "\1", 0, "abcdefgh");
  struct codec reader = reader_after_header(file);
  png_colorp palette = NULL;
  png_bytep alpha = NULL;
  int count = 0;
  png_get_PLTE(reader.png, reader.info, &palette, &count);
  png_get_tRNS(reader.png, reader.info, &alpha, &count, NULL);
  png_data_freer(reader.png, reader.info, PNG_USER_WILL_FREE_DATA, PNG_FREE_PLTE | PNG_FREE_TRNS);
  png_destroy_read_struct(&reader.png, &reader.info, NULL);
  print_bytes(palette, 2 * sizeof *palette);
  print_bytes(alpha, 2);
  free(palette);
  free(alpha);
}

static void flush_reaches_the_file(void) {
  FILE* file = scratch_file();
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
  png_infop info = png_create_info_struct(png);
  png_init_io(png, file);
  png_set_IHDR(png, info, 1, 2, 8, PNG_COLOR_TYPE_GRAY, 0, 0, 0);
  png_write_info(png, info);
  png_write_row(png, (png_byte[]){7});
  png_write_flush(png);
  printf("%ld\n", lseek(fileno(file), 0, SEEK_CUR));
}

static void picture_does_not_fit_in_memory(void) {
  png_image picture = {.version = PNG_IMAGE_VERSION, .width = 1, .height = 1, .format = PNG_FORMAT_GRAY};
  png_byte memory[30];
  png_alloc_size_t size = sizeof memory;
  memset(memory, '.', sizeof memory);
  printf("%d\n", png_image_write_to_memory(&picture, memory, &size, 0, "x", 0, NULL));
  print_bytes(memory, sizeof memory);
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct named_case cases[] = {
      NAMED(progressive_rows_without_update),
      NAMED(progressive_passes_without_update),
      NAMED(progressive_swap_without_update),
      NAMED(transparency_without_its_count),
      NAMED(transparent_color_without_its_count),
      NAMED(absent_chunks_leave_outputs_alone),
      NAMED(text_with_unset_fields),
      NAMED(compressed_text_with_unset_fields),
      NAMED(text_without_a_key_is_passed_over),
      NAMED(file_is_the_io_pointer),
      NAMED(file_is_given_to_a_callback),
      NAMED(file_is_given_as_user_data),
      NAMED(second_info_has_no_header),
      NAMED(second_info_has_a_smaller_header),
      NAMED(header_is_written_before_the_palette),
      NAMED(writer_frees_the_rows_that_it_was_given),
      NAMED(given_rows_are_freed_early),
      NAMED(program_takes_over_the_rows_that_were_read),
      NAMED(rows_are_taken_over_and_outlive_the_reader),
      NAMED(rows_are_taken_over_and_given_to_png_free),
      NAMED(palette_is_taken_over_and_freed),
      NAMED(flush_reaches_the_file),
      NAMED(picture_does_not_fit_in_memory),
  };
  return run_case(argv[1], cases, sizeof cases);
}
