#pragma once

#include <compart/png.hpp>

#include "application.hpp"
#include "stand_in.hpp"

namespace application::png {

inline std::jmp_buf way_out;

[[noreturn]] inline void on_error(png_structp png, const char* message) {
  // These cannot fail, so only what is remembered of a helper that has ended is safe to ask for.
  if (png != nullptr && compart::is_poisoned(png)) {
    check_user_data(png_get_error_ptr(png));
    check_user_data(png_get_io_ptr(png));
  }
  read_text(message);
  std::longjmp(way_out, 1);
}

inline void on_warning(png_structp /*png*/, const char* message) { read_text(message); }

inline void supply(png_structp png, png_bytep bytes, std::size_t size) {
  if (png != nullptr) png_get_io_state(png);
  write_bytes(bytes, size);
}

inline void read_chunk(const png_unknown_chunk& chunk) { read_bytes(chunk.data, chunk.size); }

inline int on_chunk(png_structp /*png*/, png_unknown_chunkp chunk) {
  if (chunk != nullptr) read_chunk(*chunk);
  return 1;
}

inline void on_row(png_structp png, png_bytep row, png_uint_32 /*number*/, int /*pass*/) {
  if (png != nullptr)
    read_bytes(row, compart::words::notes_of(png).values[compart::words::library_png::row_bytes]);
}

// Only the library knows the size of the rows, so each has a block of SAFE, as the threat model asks.
struct reader {
  png_structp png = nullptr;
  png_infop info = nullptr;
  safe_bytes first = safe_bytes(64);
  unchanging<safe_bytes> between{64};
  safe_bytes second = safe_bytes(64);
  unchanging<safe_bytes> after{64};
  compart::safe_vector<png_bytep> rows{first.data(), second.data()};
  input file{64};
};

// A helper may raise an error in any call, the first and the last too.
inline void attempt(reader& with, void (*work)(reader&)) {
  if (setjmp(way_out) == 0) work(with);
}

template <void (*Work)(reader&)>
void with_reader() {
  reader made;
  attempt(made, [](reader& with) {
    with.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &user_data, on_error, on_warning);
    if (with.png != nullptr) with.info = png_create_info_struct(with.png);
    if (with.info != nullptr) Work(with);
  });
  for (int tries = 0; tries < 2'000 && made.png != nullptr; ++tries)
    attempt(made, [](reader& with) { png_destroy_read_struct(&with.png, &with.info, nullptr); });
}

inline void rows(reader& with) {
  png_set_read_fn(with.png, &user_data, supply);
  png_set_read_user_chunk_fn(with.png, &user_data, on_chunk);
  png_read_info(with.png, with.info);
  png_read_row(with.png, with.first.data(), nullptr);
  png_read_image(with.png, with.rows.data());
}

inline void progressive(reader& with) {
  png_set_progressive_read_fn(
      with.png, &user_data, [](png_structp, png_infop) {}, on_row, nullptr);
  png_process_data(with.png, with.info, with.file.data(), with.file.size());
}

inline void chunks(reader& with) {
  png_textp texts = nullptr;
  const int text_count = png_get_text(with.png, with.info, &texts, nullptr);
  for (int index = 0; texts != nullptr && index < text_count; ++index) {
    const png_text& each = texts[index];
    for (const char* part : {each.key, each.text}) read_text(part);
    if (each.compression <= 0) continue;
    for (const char* part : {each.lang, each.lang_key}) read_text(part);
  }
  png_unknown_chunkp unknown = nullptr;
  const int unknown_count = png_get_unknown_chunks(with.png, with.info, &unknown);
  for (int index = 0; unknown != nullptr && index < unknown_count; ++index) read_chunk(unknown[index]);

  png_charp name = nullptr;
  png_bytep profile = nullptr;
  png_uint_32 size = 0;
  int number = 0;
  if (png_get_iCCP(with.png, with.info, &name, &number, &profile, &size) != 0) {
    read_text(name);
    read_bytes(profile, size);
  }
  png_colorp palette = nullptr;
  png_get_PLTE(with.png, with.info, &palette, &number);
  read_bytes(palette, PNG_MAX_PALETTE_LENGTH * sizeof *palette);

  png_bytepp lent = png_get_rows(with.png, with.info);
  // The description asks the library for the sizes. It may get a new answer each time, and zero on failure.
  const std::size_t height =
      compart::is_poisoned(with.png) ? 0 : hostile::least_result_of("png_get_image_height", UINT32_MAX);
  for (std::size_t index = 0; lent != nullptr && index < height; ++index)
    write_bytes(lent[index], hostile::least_result_of("png_get_rowbytes", SIZE_MAX));
  png_read_end(with.png, with.info);
}

inline void simplified() {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  input file{64};
  if (png_image_begin_read_from_memory(&image, file.data(), file.size()) == 0) return;
  image.format = PNG_FORMAT_RGB;
  if (image.width > 64 || image.height > 64) return png_image_free(&image);
  output pixels(std::size_t{3} * image.width * image.height);
  png_image_finish_read(&image, nullptr, pixels.data(), 0, nullptr);
}

inline void any_call() { png_sig_cmp(nullptr, 0, 0); }

}  // namespace application::png
