/* Small pictures, for the plain programs that use libpng. */
#pragma once

#include <png.h>

#include "cases.h"

enum { width = 9, height = 5, widest_row = 4 * width };

struct codec {
  png_structp png;
  png_infop info;
};

static inline struct codec new_reader(void) {
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
  return (struct codec){png, png_create_info_struct(png)};
}

static inline struct codec new_writer(FILE* file, int color_type, int interlace) {
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
  png_infop info = png_create_info_struct(png);
  png_init_io(png, file);
  png_set_IHDR(png, info, width, height, 8, color_type, interlace, 0, 0);
  return (struct codec){png, info};
}

static inline void fill_row(png_bytep row, size_t size, int y) {
  for (size_t x = 0; x < size; ++x) row[x] = (png_byte)((x * 3 + (size_t)y * 5 + 1) % 16);
}

// Ends the writer.
static inline void write_pixels(struct codec writer) {
  for (int pass = png_set_interlace_handling(writer.png); pass != 0; --pass) {
    for (int y = 0; y < height; ++y) {
      png_byte row[widest_row];
      fill_row(row, sizeof row, y);
      png_write_row(writer.png, row);
    }
  }
  png_write_end(writer.png, writer.info);
  png_destroy_write_struct(&writer.png, &writer.info);
}

static inline FILE* sample_picture(int color_type, int interlace) {
  FILE* file = scratch_file();
  const struct codec writer = new_writer(file, color_type, interlace);
  if (color_type == PNG_COLOR_TYPE_PALETTE) {
    png_color palette[16];
    fill_row((png_bytep)palette, sizeof palette, 0);
    png_set_PLTE(writer.png, writer.info, palette, 16);
    png_set_tRNS(writer.png, writer.info, (png_const_bytep) "alpha", 5, NULL);
  } else {
    png_set_tRNS(writer.png, writer.info, NULL, 0, &(png_color_16){0, 1, 2, 3, 4});
  }
  png_write_info(writer.png, writer.info);
  write_pixels(writer);
  rewind(file);
  return file;
}
