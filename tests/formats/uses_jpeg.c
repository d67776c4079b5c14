#include <setjmp.h>

#include "samples.h"
// It needs FILE.
#include <jpeglib.h>

enum { width = 75, height = 43 };

struct catcher {
  struct jpeg_error_mgr base;
  jmp_buf way_out;
};

static void print_message(j_common_ptr codec) {
  char text[JMSG_LENGTH_MAX];
  codec->err->format_message(codec, text);
  puts(text);
}

static void jump_out(j_common_ptr codec) {
  codec->err->output_message(codec);
  longjmp(((struct catcher*)codec->err)->way_out, 1);
}

static struct jpeg_error_mgr* catching(struct catcher* errors) {
  jpeg_std_error(&errors->base)->error_exit = jump_out;
  errors->base.output_message = print_message;
  return &errors->base;
}

static void describe_picture(j_compress_ptr codec) {
  codec->image_width = width;
  codec->image_height = height;
  codec->input_components = 3;
  codec->in_color_space = JCS_RGB;
  jpeg_set_defaults(codec);
}

static uint8_t* encoded(boolean is_progressive, unsigned long* size) {
  struct jpeg_compress_struct codec;
  struct jpeg_error_mgr errors;
  uint8_t *bytes = NULL, *pixels = sample((size_t)3 * width * height);
  codec.err = jpeg_std_error(&errors);
  jpeg_create_compress(&codec);
  jpeg_mem_dest(&codec, &bytes, size);
  describe_picture(&codec);
  jpeg_set_quality(&codec, 99, TRUE);
  codec.comp_info[0].v_samp_factor = 1;
  codec.quant_tbl_ptrs[1]->quantval[5] = 9;
  codec.restart_in_rows = 2;
  if (is_progressive) jpeg_simple_progression(&codec);
  jpeg_start_compress(&codec, TRUE);
  jpeg_write_marker(&codec, JPEG_COM, pixels, 5000);
  jpeg_write_icc_profile(&codec, pixels, 300);
  for (JSAMPROW row = pixels; codec.next_scanline < height; row += (size_t)3 * width)
    jpeg_write_scanlines(&codec, &row, 1);
  jpeg_finish_compress(&codec);
  jpeg_destroy_compress(&codec);
  free(pixels);
  return bytes;
}

// The array has room for more rows than a call gives.
static void read_rows(j_decompress_ptr codec) {
  const size_t row_size = (size_t)codec->output_width * (size_t)codec->output_components;
  const JDIMENSION count = codec->output_height < 100 ? codec->output_height : 100;
  JSAMPARRAY rows = codec->mem->alloc_sarray((j_common_ptr)codec, JPOOL_IMAGE, (JDIMENSION)row_size, count);
  while (codec->output_scanline < count)
    MUST(jpeg_read_scanlines(codec, rows + codec->output_scanline, count - codec->output_scanline));
  print_digest("first row", rows[0], row_size);
  print_digest("last row", rows[count - 1], row_size);
}

static void one_decoder_reads_several(void) {
  struct jpeg_decompress_struct* codec = malloc(sizeof *codec);
  struct catcher errors;
  codec->err = catching(&errors);
  codec->client_data = &errors;
  jpeg_create_decompress(codec);
  jpeg_save_markers(codec, JPEG_COM, 0xFFFF);
  jpeg_save_markers(codec, JPEG_APP0 + 2, 0xFFFF);
  for (int turn = 0; turn < 4; ++turn) {
    unsigned long size = 0;
    uint8_t *bytes = encoded(turn % 2, &size), *profile = NULL;
    unsigned profile_size = 0;
    print_digest("file", bytes, size);
    jpeg_mem_src(codec, bytes, size);
    jpeg_read_header(codec, TRUE);
    for (jpeg_saved_marker_ptr each = codec->marker_list; each != NULL; each = each->next)
      print_digest("marker", each->data, each->data_length);
    MUST(jpeg_read_icc_profile(codec, &profile, &profile_size) && codec->client_data == &errors);
    print_digest("profile", profile, profile_size);
    codec->quantize_colors = turn > 1;
    codec->desired_number_of_colors = 20 * turn;
    jpeg_start_decompress(codec);
    if (codec->colormap != NULL)
      print_digest("blues", codec->colormap[2], (size_t)codec->actual_number_of_colors);
    printf("%d %d %d %d\n", codec->comp_info[0].h_samp_factor, codec->comp_info[1].quant_table->quantval[5],
           codec->cur_comp_info[0]->component_id, codec->coef_bits != NULL ? codec->coef_bits[1][3] : -2);
    read_rows(codec);
    jpeg_finish_decompress(codec);
    printf("%zu %d\n", codec->src->bytes_in_buffer, codec->marker_list == NULL);
    free(profile);
    free(bytes);
  }
  jpeg_destroy((j_common_ptr)codec);
  jpeg_destroy_decompress(codec);
  MUST(codec->mem == NULL);
  free(codec);
}

static void nothing_to_do(j_decompress_ptr codec) { (void)codec; }
static boolean suspend(j_decompress_ptr codec) { return (void)codec, FALSE; }
static long to_skip;
static void skip_later(j_decompress_ptr codec, long count) {
  const long now = count < (long)codec->src->bytes_in_buffer ? count : (long)codec->src->bytes_in_buffer;
  codec->src->next_input_byte += now;
  codec->src->bytes_in_buffer -= (size_t)now;
  to_skip = count - now;
}
static void count_progress(j_common_ptr codec) {
  *(long*)codec->client_data += codec->progress->pass_counter;
}

// As a browser does: what is left moves to the front of one buffer.
static void input_is_suspended(void) {
  unsigned long size = 0, fed = 0;
  uint8_t *bytes = encoded(FALSE, &size), *buffer = blank(size), *row = blank((size_t)3 * width);
  struct jpeg_decompress_struct codec;
  struct jpeg_error_mgr errors;
  struct jpeg_source_mgr source = {
      buffer, 0, nothing_to_do, suspend, skip_later, jpeg_resync_to_restart, nothing_to_do};
  struct jpeg_progress_mgr monitor = {.progress_monitor = count_progress};
  long progress = 0;
  codec.err = jpeg_std_error(&errors);
  jpeg_create_decompress(&codec);
  codec.src = &source;
  codec.progress = &monitor;
  codec.client_data = &progress;
  for (int stage = 0; stage < 4;) {
    if (stage == 2 && jpeg_read_scanlines(&codec, &row, 1) == 1) {
      print_digest("row", row, (size_t)3 * width);
      stage += codec.output_scanline == height;
    } else if (stage == 0   ? jpeg_read_header(&codec, TRUE)
               : stage == 1 ? jpeg_start_decompress(&codec)
                            : stage == 3 && jpeg_finish_decompress(&codec)) {
      ++stage;
    } else {
      fed += (unsigned long)to_skip;
      to_skip = 0;
      const size_t piece = size - fed < 333 ? size - fed : 333;
      source.next_input_byte = memmove(buffer, source.next_input_byte, source.bytes_in_buffer);
      memcpy(buffer + source.bytes_in_buffer, bytes + fed, piece);
      source.bytes_in_buffer += piece;
      fed += piece;
    }
  }
  printf("%ld\n", progress);
  jpeg_destroy_decompress(&codec);
}

static void coefficients_go_to_another_handle(void) {
  unsigned long size = 0, new_size = 100;
  uint8_t *bytes = encoded(TRUE, &size), *changed = blank(new_size);
  struct jpeg_decompress_struct from;
  struct jpeg_compress_struct to;
  struct jpeg_error_mgr errors;
  from.err = to.err = jpeg_std_error(&errors);
  jpeg_create_decompress(&from);
  jpeg_create_compress(&to);
  jpeg_mem_src(&from, bytes, size);
  jpeg_read_header(&from, TRUE);
  jvirt_barray_ptr* arrays = jpeg_read_coefficients(&from);
  // Programs keep these, although the manual tells them not to.
  JBLOCKARRAY first = from.mem->access_virt_barray((j_common_ptr)&from, arrays[0], 0, 1, TRUE);
  JBLOCKARRAY second = from.mem->access_virt_barray((j_common_ptr)&from, arrays[0], 1, 1, TRUE);
  first[0][2][1] += 5;
  printf("%d\n", from.mem->access_virt_barray((j_common_ptr)&from, arrays[0], 0, 1, FALSE)[0][2][1]);
  jpeg_copy_critical_parameters(&from, &to);
  jpeg_mem_dest(&to, &changed, &new_size);
  jpeg_write_coefficients(&to, arrays);
  second[0][9][0] -= 7;
  jpeg_finish_compress(&to);
  jpeg_destroy_compress(&to);
  jpeg_finish_decompress(&from);
  jpeg_destroy_decompress(&from);
  print_digest("file", changed, new_size);
}

static void raw_planes(void) {
  struct jpeg_compress_struct to;
  struct jpeg_decompress_struct from;
  struct jpeg_error_mgr errors;
  JSAMPROW rows[3][16];
  JSAMPARRAY planes[] = {rows[0], rows[1], rows[2]};
  for (int index = 0; index < 48; ++index) rows[index / 16][index % 16] = sample(80);
  uint8_t* bytes = NULL;
  unsigned long size = 0;
  from.err = to.err = jpeg_std_error(&errors);
  jpeg_create_compress(&to);
  jpeg_mem_dest(&to, &bytes, &size);
  describe_picture(&to);
  to.raw_data_in = TRUE;
  for (jpeg_start_compress(&to, TRUE); to.next_scanline < height;) jpeg_write_raw_data(&to, planes, 16);
  jpeg_finish_compress(&to);
  jpeg_destroy_compress(&to);
  print_digest("file", bytes, size);

  jpeg_create_decompress(&from);
  jpeg_mem_src(&from, bytes, size);
  jpeg_read_header(&from, TRUE);
  from.raw_data_out = TRUE;
  for (jpeg_start_decompress(&from); from.output_scanline < height;) {
    jpeg_read_raw_data(&from, planes, 16);
    for (int index = 0; index < 48; index += 5) print_digest("row", rows[index / 16][index % 16], 80);
  }
  jpeg_destroy_decompress(&from);
}

// As pnmtojpeg does.
static void a_method_is_given_a_copy_of_the_struct(void) {
  struct jpeg_compress_struct codec;
  struct jpeg_error_mgr errors;
  codec.err = jpeg_std_error(&errors);
  jpeg_create_compress(&codec);
  struct jpeg_compress_struct copy = codec;
  print_digest("block", memset(copy.mem->alloc_small((j_common_ptr)&copy, JPOOL_IMAGE, 9), 1, 9), 9);
  jpeg_destroy_compress(&codec);
}

// The library stores the second header's numbers before it finds that there are two.
static void a_second_frame_header_is_an_error(void) {
  static const uint8_t frame[] = {0xFF, 0xC0, 0, 11, 8, 1, 0, 2, 0, 1, 1, 0x11, 0, 0xFF, JPEG_EOI};
  static struct jpeg_decompress_struct codec;
  struct catcher errors;
  codec.err = catching(&errors);
  jpeg_create_decompress(&codec);
  for (volatile int is_progressive = 0; is_progressive < 2; is_progressive = is_progressive + 1) {
    unsigned long size = 0;
    const uint8_t* good = encoded(is_progressive, &size);
    uint8_t* bad = memcpy(blank(size + sizeof frame), good, size);
    memcpy(bad + size - 2, frame, sizeof frame);
    if (setjmp(errors.way_out) == 0) {
      jpeg_mem_src(&codec, bad, size - 2 + sizeof frame);
      while (jpeg_consume_input(&codec) != JPEG_REACHED_SOS) puts("more");
      jpeg_start_decompress(&codec);
      read_rows(&codec);
      jpeg_finish_decompress(&codec);
    }
    printf("%u %d\n", codec.image_width, codec.num_components);
    jpeg_abort_decompress(&codec);
  }
  jpeg_destroy_decompress(&codec);
}

static void files_and_their_mistakes(void) {
  unsigned long size = 0;
  const uint8_t* bytes = encoded(TRUE, &size);
  static struct jpeg_decompress_struct codec;
  struct catcher errors;
  FILE *file = scratch_file(), *empty = scratch_file();
  MUST(fwrite(bytes, 1, size - 500, file) != 0);
  rewind(file);
  codec.err = catching(&errors);
  if (setjmp(errors.way_out) == 0) jpeg_CreateDecompress(&codec, 1, sizeof codec);
  jpeg_destroy_decompress(&codec);
  jpeg_create_decompress(&codec);
  errors.base.trace_level = 1;
  jpeg_stdio_src(&codec, empty);
  if (setjmp(errors.way_out) == 0) jpeg_read_header(&codec, TRUE);
  if (setjmp(errors.way_out) == 0) jpeg_mem_src(&codec, bytes, size);
  if (setjmp(errors.way_out) == 0) codec.mem->alloc_small((j_common_ptr)&codec, 7, 1);
  jpeg_abort_decompress(&codec);
  jpeg_stdio_src(&codec, file);
  jpeg_read_header(&codec, TRUE);
  printf("%ld\n", ftell(file));
  codec.buffered_image = TRUE;
  for (jpeg_start_decompress(&codec); !jpeg_input_complete(&codec); jpeg_finish_output(&codec)) {
    jpeg_start_output(&codec, codec.input_scan_number);
    read_rows(&codec);
  }
  printf("%ld\n", errors.base.num_warnings);
  jpeg_destroy_decompress(&codec);
}

static void corrupt_input(void) {
  unsigned long sizes[2] = {0};
  const uint8_t* files[] = {encoded(FALSE, &sizes[0]), encoded(TRUE, &sizes[1])};
  static struct jpeg_decompress_struct codec;
  struct catcher errors;
  codec.err = catching(&errors);
  jpeg_create_decompress(&codec);
  codec.mem->max_memory_to_use = 1 << 24;
  for (volatile int turn = 0; turn < 2 * corruptions; turn = turn + 1) {
    // Past the comment and the profile, which start where the header is.
    enum { skipped = 5320 };
    size_t cut = sizes[turn % 2] - skipped;
    uint8_t* bad = corrupted(files[turn % 2] + skipped, &cut);
    uint8_t* whole = memcpy(blank(skipped + cut), files[turn % 2], skipped);
    memcpy(whole + skipped, bad, cut);
    const volatile size_t size = skipped + cut;
    if (setjmp(errors.way_out) == 0) {
      jpeg_mem_src(&codec, whole, size);
      jpeg_read_header(&codec, TRUE);
      jpeg_start_decompress(&codec);
      read_rows(&codec);
    }
    jpeg_abort_decompress(&codec);
    free(whole);
    free(bad);
  }
  jpeg_destroy_decompress(&codec);
}

int main(int argc, char** argv) {
  static const struct named_case cases[] = {
      NAMED(one_decoder_reads_several),         NAMED(input_is_suspended),
      NAMED(coefficients_go_to_another_handle), NAMED(raw_planes),
      NAMED(files_and_their_mistakes),          NAMED(a_method_is_given_a_copy_of_the_struct),
      NAMED(a_second_frame_header_is_an_error), NAMED(corrupt_input)};
  return run_case(argc > 1 ? argv[1] : NULL, cases, sizeof cases);
}
