// Sizes its buffers as real programs do, and says whether what lies after them was touched.

#include <webp/encode.h>

#include "lies.h"
#include "samples.h"

enum { side = 10, row_size = 3 * side, spare = 256 };

static const char* state_of(const uint8_t* after) {
  for (int index = 0; index < spare; ++index) {
    if (after[index] != untouched) return "overrun";
  }
  return "intact";
}

static void leave(j_common_ptr codec) {
  (void)codec;
  puts("failed");
  exit(0);
}

static void destroy_and_leave(j_common_ptr codec) {
  jpeg_destroy(codec);
  leave(codec);
}

static void start_in_garbage(enum lie lie) {
  struct jpeg_decompress_struct codec;
  struct jpeg_error_mgr errors;
  memset(&codec, untouched, sizeof codec);
  codec.err = jpeg_std_error(&errors);
  errors.error_exit = destroy_and_leave;
  errors.trace_level = (int)lie;
  jpeg_create_decompress(&codec);
}

static uint8_t* encoded(enum lie lie, uint8_t after_row, unsigned long* size) {
  struct jpeg_compress_struct codec;
  struct jpeg_error_mgr errors;
  uint8_t *bytes = NULL, *row = memset(blank(row_size + spare), 7, row_size);
  memset(row + row_size, after_row, spare);
  codec.err = jpeg_std_error(&errors);
  errors.error_exit = leave;
  jpeg_create_compress(&codec);
  jpeg_mem_dest(&codec, &bytes, size);
  codec.image_width = codec.image_height = side;
  codec.input_components = 3;
  codec.in_color_space = JCS_RGB;
  jpeg_set_defaults(&codec);
  codec.X_density = (UINT16)lie;
  jpeg_suppress_tables(&codec, FALSE);
  for (jpeg_start_compress(&codec, FALSE); codec.next_scanline < side;) jpeg_write_scanlines(&codec, &row, 1);
  jpeg_finish_compress(&codec);
  jpeg_destroy_compress(&codec);
  free(row);
  return bytes;
}

static const char* encode(enum lie lie) {
  unsigned long size = 0, other_size = 0;
  const uint8_t *one = encoded(lie, 0, &size), *other = encoded(lie, 0xFF, &other_size);
  return size == other_size && memcmp(one, other, size) == 0 ? "intact" : "overrun";
}

static const char* decode(enum lie lie) {
  unsigned long size = 0;
  const uint8_t* bytes = encoded(no_lie, 0, &size);
  struct jpeg_decompress_struct codec;
  struct jpeg_error_mgr errors;
  codec.err = jpeg_std_error(&errors);
  errors.error_exit = leave;
  jpeg_create_decompress(&codec);
  jpeg_mem_src(&codec, bytes, size);
  jpeg_read_header(&codec, TRUE);
  JDIMENSION offset = 0, width = codec.image_width;
  codec.X_density = (UINT16)(lie != widens_output ? lie : no_lie);
  jpeg_has_multiple_scans(&codec);
  jpeg_start_decompress(&codec);
  codec.X_density = (UINT16)(lie == widens_output ? lie : no_lie);
  jpeg_has_multiple_scans(&codec);
  if (lie == crops_nothing) jpeg_crop_scanline(&codec, &offset, &width);
  uint8_t* row = blank((size_t)3 * width + spare);
  jpeg_read_scanlines(&codec, &row, 1);
  jpeg_destroy_decompress(&codec);
  return state_of(row + (size_t)3 * width);
}

static const char* blend(enum lie lie) {
  enum { size = 4 * side * side };
  WebPPicture picture;
  MUST(WebPPictureInit(&picture));
  picture.use_argb = 1;
  picture.width = picture.height = picture.argb_stride = side;
  uint8_t* pixels = blank(size + spare);
  picture.argb = (uint32_t*)pixels;
  picture.extra_info_type = (int)lie;
  WebPCleanupTransparentArea(&picture);
  WebPBlendAlpha(&picture, 0);
  return state_of(pixels + size);
}

int main(int argc, char** argv) {
  MUST(argc == 2);
  const enum lie lie = (enum lie)strtol(argv[1], NULL, 10);
  if (lie == crashes_at_start) start_in_garbage(lie);
  if (lie == no_lie) printf("%s %s ", encode(lie), blend(lie));
  puts(lie >= adds_row ? blend(lie) : lie == widens_input ? encode(lie) : decode(lie));
  return 0;
}
