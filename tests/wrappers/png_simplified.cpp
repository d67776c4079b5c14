#include <compart/png.hpp>

#include "script.hpp"

#define CALL(name) PLAIN_OR_WRAPPED(s.wrapped, "libpng16.so.16", name)

namespace png_simplified {

void note_image(script& s, const char* what, int result, const png_image& image) {
  s.note(what, result, image.opaque != nullptr, image.width, image.height, image.format, image.flags,
         image.colormap_entries, image.warning_or_error, image.message);
}

png_uint_32 any_format(script& s) {
  return s.one_of<png_uint_32>({PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_BGR, PNG_FORMAT_ARGB,
                                PNG_FORMAT_LINEAR_Y, PNG_FORMAT_RGB_COLORMAP, PNG_FORMAT_RGBA_COLORMAP});
}

struct layout {
  png_int_32 stride;
  std::size_t size;
};

// Rows may be padded, and may go from the bottom up.
layout any_layout(script& s, const png_image& image) {
  const std::size_t least = PNG_IMAGE_ROW_STRIDE(image), stride = s.one_in(2) ? least : least + s.below(5);
  const int sign = stride == least ? s.between(-1, 1) : s.one_of({-1, 1});
  return {sign * static_cast<png_int_32>(stride), PNG_IMAGE_BUFFER_SIZE(image, stride)};
}

bytes written_image(script& s, const std::string& path) {
  png_image& image = *s.place(png_image{});
  image.version = s.one_in(20) ? 0 : PNG_IMAGE_VERSION;
  image.width = static_cast<png_uint_32>(s.between(1, 16));
  image.height = static_cast<png_uint_32>(s.between(1, 8));
  image.format = any_format(s);
  const bool has_map = (image.format & PNG_FORMAT_FLAG_COLORMAP) != 0;
  image.colormap_entries = has_map ? 256 : 0xEEEE'EEEE;
  const auto [stride, size] = any_layout(s, image);
  png_const_bytep pixels = s.random_bytes(size),
                  map = has_map ? s.random_bytes(PNG_IMAGE_COLORMAP_SIZE(image)) : nullptr;
  const int narrows = s.between(0, 1);
  if (s.one_in(3)) {
    note_image(s, "to a file",
               CALL(png_image_write_to_file)(&image, s.text(path), narrows, pixels, stride, map), image);
    const std::string content = file_content(path);
    return {content.begin(), content.end()};
  }
  auto* needed = s.unset<png_alloc_size_t>();
  const int measured = CALL(png_image_write_to_memory)(&image, nullptr, needed, narrows, pixels, stride, map);
  note_image(s, "measured", measured, image);
  s.note_memory("needed", needed);
  if (measured == 0) return {};
  const std::size_t room = *needed = s.one_in(6) ? s.below(*needed) : *needed + s.below(9);
  png_bytep memory = s.buffer(room);
  const int result = CALL(png_image_write_to_memory)(&image, memory, needed, narrows, pixels, stride, map);
  note_image(s, "to memory", result, image);
  s.note_memory("needed", needed);
  return {memory, memory + (result != 0 ? room : 0)};
}

void finish_image(script& s, png_image& image) {
  image.format = any_format(s);
  const auto [stride, size] = any_layout(s, image);
  const std::size_t map_size = PNG_IMAGE_COLORMAP_SIZE(image);
  // With no background, libpng blends into what the buffer holds.
  png_bytep pixels = s.random_bytes(size), map = s.one_in(8) ? nullptr : s.buffer(map_size);
  const png_color* background = s.one_in(3) ? nullptr : s.place(png_color{10, 120, 250});
  const int result = CALL(png_image_finish_read)(&image, background, pixels, stride, map);
  note_image(s, "finished", result, image);
  if (result == 0) return;
  s.note_memory("pixels", pixels, size);
  s.note_memory("map", map, map_size);
}

void use_simplified(script& s) {
  const temporary_folder folder;
  bytes file = written_image(s, folder / "written");
  s.note_memory("file", file.data(), file.size());
  s.maybe_corrupt(file);
  std::ofstream{folder / "picture", std::ios::binary} << std::string{file.begin(), file.end()};
  std::FILE* stream = std::fopen((folder / "picture").c_str(), "rb");
  png_image& image = *s.place(png_image{});
  image.version = PNG_IMAGE_VERSION;
  int result = 0;
  switch (s.below(3)) {
    case 0: result = CALL(png_image_begin_read_from_memory)(&image, s.copy(file), file.size()); break;
    case 1: result = CALL(png_image_begin_read_from_stdio)(&image, stream); break;
    default:
      result = CALL(png_image_begin_read_from_file)(&image,
                                                    s.text(folder / (s.one_in(6) ? "missing" : "picture")));
  }
  note_image(s, "begun", result, image);
  if (result != 0 && !s.one_in(8)) finish_image(s, image);
  // It does nothing to an image that has ended.
  CALL(png_image_free)(&image);
  note_image(s, "freed", std::fclose(stream), image);
}

TEST_CASE("libpng's simplified interface treats any layout as the plain library does", "[any][property]") {
  check_script(use_simplified, 120);
}

}  // namespace png_simplified

#undef CALL
