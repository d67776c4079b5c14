// Usage: decode jpeg|webp FILE
// Decodes the picture to RGB a few times, and prints the seconds of the fastest. The first time is left out,
// since it starts any helper.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <webp/decode.h>
// It needs FILE.
#include <jpeglib.h>

static unsigned char file[1 << 24], pixels[3 << 22];

// A row for each call, as most programs do.
static int decode_jpeg(size_t size) {
  struct jpeg_decompress_struct codec;
  struct jpeg_error_mgr errors;
  codec.err = jpeg_std_error(&errors);
  jpeg_create_decompress(&codec);
  jpeg_mem_src(&codec, file, size);
  jpeg_read_header(&codec, TRUE);
  jpeg_start_decompress(&codec);
  const size_t row_size = (size_t)3 * codec.output_width;
  if (row_size * codec.output_height > sizeof pixels) return 0;
  for (JSAMPROW row = pixels; codec.output_scanline < codec.output_height; row += row_size)
    jpeg_read_scanlines(&codec, &row, 1);
  jpeg_finish_decompress(&codec);
  jpeg_destroy_decompress(&codec);
  return 1;
}

static int decode_webp(size_t size) {
  unsigned char* decoded = WebPDecodeRGB(file, size, NULL, NULL);
  WebPFree(decoded);
  return decoded != NULL;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char** argv) {
  FILE* input = argc == 3 ? fopen(argv[2], "rb") : NULL;
  if (input == NULL) return 2;
  const size_t size = fread(file, 1, sizeof file, input);
  double fastest = 1e9;
  for (int turn = 0; turn < 4; ++turn) {
    const double start = now();
    if (!(strcmp(argv[1], "jpeg") == 0 ? decode_jpeg : decode_webp)(size)) return 1;
    const double seconds = now() - start;
    if (turn != 0 && seconds < fastest) fastest = seconds;
  }
  printf("%.6f\n", fastest);
  return fclose(input);
}
