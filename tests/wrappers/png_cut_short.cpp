// What an application finds in its rows when a picture ends too soon.

#include <compart/png.hpp>
#include <csetjmp>

#include "script.hpp"

#define CALL(name) PLAIN_OR_WRAPPED(s.wrapped, "libpng16.so.16", name)

namespace png_cut_short {

// Large enough that libpng decodes some rows before it asks for the rest.
constexpr png_uint_32 width = 200, height = 120;

struct reading {
  bytes file;
  png_infop info = nullptr;
  png_bytepp rows = nullptr;
  std::size_t position = 0;
  bool sets_rows_in_callback = false, jumps_by_itself = false;
};

bytes first_half_of_noise(script& s) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = width;
  image.height = height;
  bytes file(2 * std::size_t{width} * height);
  png_alloc_size_t size = file.size();
  CALL(png_image_write_to_memory)(&image, file.data(), &size, 0, s.random_bytes(size / 2), 0, nullptr);
  file.resize(size / 2);
  return file;
}

void jump_back(const script& s, png_structp png) {
  std::longjmp(*CALL(png_set_longjmp_fn)(png, std::longjmp, sizeof(std::jmp_buf)), 1);
}

void read_some(png_structp png, png_bytep data, std::size_t size) {
  const script& s = *current_script;
  reading& own = *static_cast<reading*>(CALL(png_get_io_ptr)(png));
  if (size > own.file.size() - own.position)
    own.jumps_by_itself ? jump_back(s, png) : CALL(png_error)(png, "no more");
  std::memcpy(data, own.file.data() + std::exchange(own.position, own.position + size), size);
  if (size == 8 && std::memcmp(data + 4, "IDAT", 4) == 0 && std::exchange(own.sets_rows_in_callback, false))
    CALL(png_set_rows)(png, own.info, own.rows);
}

void read_until_error(script& s, reading& own) {
  own.file = first_half_of_noise(s);
  own.rows = s.unset<png_bytep>(height);
  for (png_bytep& row : std::span{own.rows, height}) row = s.random_bytes(width);
  png_structp png = CALL(png_create_read_struct)(
      PNG_LIBPNG_VER_STRING, nullptr,
      [](png_structp failed, const char*) { jump_back(*current_script, failed); }, nullptr);
  own.info = CALL(png_create_info_struct)(png);
  CALL(png_set_read_fn)(png, &own, read_some);
  [&] {
    if (setjmp(*CALL(png_set_longjmp_fn)(png, std::longjmp, sizeof(std::jmp_buf))) != 0)
      return s.note("failed");
    if (own.sets_rows_in_callback) return CALL(png_read_png)(png, own.info, PNG_TRANSFORM_IDENTITY, nullptr);
    CALL(png_read_info)(png, own.info);
    CALL(png_read_image)(png, own.rows);
  }();
  for (png_bytep row : std::span{own.rows, height}) s.note_memory("row", row, width);
  CALL(png_destroy_read_struct)(&png, &own.info, nullptr);
}

TEST_CASE("rows that were decoded before the reader raised an error are the application's",
          "[any][property]") {
  check_script(
      [](script& s) {
        reading own;
        read_until_error(s, own);
      },
      3);
}

TEST_CASE("so are those that the reader itself gave libpng, and the rest keep their bytes",
          "[any][property]") {
  check_script(
      [](script& s) {
        reading own;
        own.sets_rows_in_callback = true;
        read_until_error(s, own);
      },
      3);
}

TEST_CASE("a reader that jumps out by itself is told that the copy of its rows is lost") {
  const ending end = in_child([] {
    script s{0, true};
    current_script = &s;
    reading own;
    own.jumps_by_itself = true;
    read_until_error(s, own);
  });
  check_passed(end);
  CHECK(end.says("a callback has left png_read_image by a jump or an exception"));
}

}  // namespace png_cut_short

#undef CALL
