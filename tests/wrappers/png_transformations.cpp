// An application's own transformations of libpng's rows.

#include "png_codec.hpp"

#define CALL(name) PLAIN_OR_WRAPPED(s.wrapped, "libpng16.so.16", name)

namespace png_transformations {

using namespace png_codec;

void note_row(script& s, png_structp png, png_row_infop row, png_bytep data) {
  s.note("transform", static_cast<const char*>(CALL(png_get_user_transform_ptr)(png)), row->width,
         row->rowbytes, row->color_type, row->bit_depth, row->channels, row->pixel_depth,
         CALL(png_get_current_row_number)(png));
  s.note_memory("pixels", data, row->rowbytes);
}

void invert(png_structp png, png_row_infop row, png_bytep data) {
  note_row(*current_script, png, row, data);
  for (png_byte& each : std::span{data, row->rowbytes}) each ^= 0xFF;
}

// From one channel of 8 bits to three of 16.
void widen(png_structp png, png_row_infop row, png_bytep data) {
  note_row(*current_script, png, row, data);
  for (std::size_t x = row->width; x-- != 0;) std::fill_n(data + 6 * x, 6, png_byte{data[x]});
}

// libpng takes the new size of the row from the callback.
void drop_alpha(png_structp png, png_row_infop row, png_bytep data) {
  note_row(*current_script, png, row, data);
  for (std::size_t x = 0; x < row->width; ++x) data[x] = data[2 * x];
  row->channels = 1;
}

void write_transformed(script& s, codec& own) {
  set_header(s, own, s.one_of({PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA}), s.between(0, 1));
  CALL(png_write_info)(own.png, own.info);
  CALL(png_set_write_user_transform_fn)(own.png, s.one_in(5) ? nullptr : invert);
  CALL(png_set_user_transform_info)(own.png, s.text("writer"), s.one_of({0, 16}), s.one_of({0, 4}));
  CALL(png_write_image)(own.png, random_rows(s, own));
  CALL(png_write_end)(own.png, nullptr);
}

void read_transformed(script& s, codec& own) {
  CALL(png_read_info)(own.png, own.info);
  CALL(png_set_interlace_handling)(own.png);
  const bool is_gray = CALL(png_get_channels)(own.png, own.info) == 1, keeps_size = s.one_in(3);
  CALL(png_set_read_user_transform_fn)(own.png, keeps_size ? invert : is_gray ? widen : drop_alpha);
  const bool widens = !keeps_size && is_gray;
  CALL(png_set_user_transform_info)(own.png, s.text("reader"), widens ? 16 : 0, widens ? 3 : 0);
  // Without this, libpng does not insist on the size that it worked out.
  if (widens || (keeps_size && s.one_in(2))) CALL(png_read_update_info)(own.png, own.info);
  png_bytepp rows = random_rows(s, own);
  CALL(png_read_image)(own.png, rows);
  note_rows(s, own, rows);
}

TEST_CASE("an application's own transformations see and change the rows that the plain library gives them",
          "[any][property]") {
  check_script([](script& s) { write_and_read(s, write_transformed, read_transformed, false); }, 80);
}

}  // namespace png_transformations

#undef CALL
