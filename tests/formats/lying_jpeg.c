// Takes the place of a few functions in a copy of libjpeg, mostly to lead rows past the program's buffer.

#include <stddef.h>

#include "lies.h"

// The static library refers to it in a way that a shared one cannot, and prints nothing here.
__attribute__((visibility("hidden"))) FILE* stderr;

long jpeg_mem_init(j_common_ptr codec) {
  if (codec->err->trace_level == crashes_at_start) __builtin_trap();
  return 0;
}

boolean jpeg_has_multiple_scans(j_decompress_ptr codec) {
  if (codec->X_density == widens_image) codec->image_width += 4;
  if (codec->X_density == widens_output) codec->output_width += 4;
  if (codec->X_density == doubles_scale) codec->scale_num *= 2;
  if (codec->X_density == adds_channel) codec->out_color_space = JCS_EXT_RGBX;
  return FALSE;
}

void jpeg_crop_scanline(j_decompress_ptr codec, JDIMENSION* offset, JDIMENSION* width) {
  (void)codec;
  *offset = 0;
  *width = 8;
}

void jpeg_suppress_tables(j_compress_ptr codec, boolean suppress) {
  if (codec->X_density == widens_input && !suppress) codec->image_width += 4;
}
