// A library with no wrapper that calls wrapped ones, in the ways that cross the gate with more than a return.

#include <png.h>
#include <unistd.h>
#include <zlib.h>

int nesting_decode(int has_own_handler, const char* probe);
int nesting_print(const char* text);

// NOLINTNEXTLINE(readability-non-const-parameter): libpng gives the type
static void give_nothing(png_structp png, png_bytep bytes, size_t size) {
  (void)bytes, (void)size;
  png_error(png, "no data");
}

static void jump_back(png_structp png, png_const_charp message) {
  (void)message;
  longjmp(png_jmpbuf(png), 1);
}

// Returns whether the kernel can read `probe` for it, after libpng's error.
int nesting_decode(int has_own_handler, const char* probe) {
  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, has_own_handler ? jump_back : NULL, NULL);
  png_infop info = png_create_info_struct(png);
  png_set_read_fn(png, NULL, give_nothing);
  if (setjmp(png_jmpbuf(png)) == 0) png_read_info(png, info);
  const int can_read = access(probe, F_OK) == 0;
  png_destroy_read_struct(&png, &info, NULL);
  return can_read;
}

int nesting_print(const char* text) {
  gzFile file = gzdopen(dup(STDOUT_FILENO), "wT");
  gzprintf(file, "%s at %d%%\n", text, 100);
  return gzclose(file);
}
