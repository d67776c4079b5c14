// An error jumps past the code that calls libpng, so what that code allocates belongs to the script.

#include <climits>
#include <compart/png.hpp>
#include <csetjmp>

#include "script.hpp"

#define CALL(name) PLAIN_OR_WRAPPED(s.wrapped, "libpng16.so.16", name)

namespace png_scripts {

struct codec {
  png_structp png;
  png_infop info;
  std::FILE* file;
  long bytes_until_error = LONG_MAX;
  png_bytepp rows = nullptr;
  std::size_t row_size = 0, height = 0;
};

void on_warning(png_structp png, const char* message) {
  script& s = *current_script;
  s.note("message", static_cast<const char*>(CALL(png_get_error_ptr)(png)), message);
}

void on_error(png_structp png, const char* message) {
  const script& s = *current_script;
  on_warning(png, message);
  CALL(png_longjmp)(png, 1);
}

bool completes(script& s, codec& own, void (*body)(script&, codec&)) {
  std::jmp_buf* const target = CALL(png_set_longjmp_fn)(own.png, std::longjmp, sizeof(std::jmp_buf));
  if (setjmp(*target) != 0) return false;
  body(s, own);
  return true;
}

codec& new_codec(script& s, decltype(png_create_read_struct)* create, std::FILE* file) {
  png_structp png = create(s.text(PNG_LIBPNG_VER_STRING), s.text("first"), on_error, on_warning);
  if (s.one_in(4)) CALL(png_set_error_fn)(png, s.text("second"), on_error, on_warning);
  return *s.place(codec{png, CALL(png_create_info_struct)(png), file});
}

template <bool Reads>
void transfer(png_structp png, png_bytep data, std::size_t size) {
  script& s = *current_script;
  codec& own = *static_cast<codec*>(CALL(png_get_io_ptr)(png));
  if (s.one_in(10)) s.note("state", CALL(png_get_io_state)(png), CALL(png_get_io_chunk_type)(png));
  const std::size_t moved =
      Reads ? std::fread(data, 1, size, own.file) : std::fwrite(data, 1, size, own.file);
  own.bytes_until_error -= static_cast<long>(size);
  if (moved != size || own.bytes_until_error < 0) CALL(png_error)(png, s.text("no more"));
}

void on_progress(png_structp /*png*/, png_uint_32 row, int pass) {
  current_script->note("progress", row, pass);
}

// libpng goes on using the rows of png_set_rows, so those cannot be in SAFE.
void make_rows(script& s, codec& own, std::size_t row_size, bool is_kept = false) {
  const auto allocate = [&](std::size_t size) { return is_kept ? s.shared(size) : s.raw(size); };
  own.row_size = row_size;
  own.height = CALL(png_get_image_height)(own.png, own.info);
  own.rows = static_cast<png_bytepp>(allocate(own.height * sizeof(png_bytep)));
  for (png_bytep& row : std::span{own.rows, own.height}) row = s.random_bytes(allocate(row_size), row_size);
}

void note_rows(script& s, const codec& own) {
  for (png_bytep row : std::span{own.rows, own.height}) s.note_memory("row", row, own.row_size);
}

void transform_keeping_size(script& s, png_structp png) {
  for (auto* set : {CALL(png_set_bgr), CALL(png_set_swap), CALL(png_set_swap_alpha),
                    CALL(png_set_invert_alpha), CALL(png_set_invert_mono), CALL(png_set_packswap)}) {
    if (s.one_in(6)) set(png);
  }
}

// Writing

void set_texts(script& s, const codec& own) {
  const std::size_t count = 1 + s.below(3);
  auto* texts = s.unset<png_text>(count);
  for (png_text& text : std::span{texts, count}) {
    text.compression = s.between(PNG_TEXT_COMPRESSION_NONE, PNG_ITXT_COMPRESSION_zTXt);
    text.key = s.text(s.one_of({"Title", "Software", " odd  key "}));
    text.text = s.one_in(5) ? nullptr : s.text(s.one_of({"", "a few words"}));
    // Only iTXt has a language.
    if (text.compression < PNG_ITXT_COMPRESSION_NONE) continue;
    text.lang = s.one_in(3) ? nullptr : s.text("de");
    text.lang_key = s.one_in(3) ? nullptr : s.text("Titel");
  }
  CALL(png_set_text)(own.png, own.info, texts, static_cast<int>(count));
}

void set_unknown_chunk(script& s, const codec& own) {
  auto* chunk = s.unset<png_unknown_chunk>();
  std::memcpy(chunk->name, "prIv", sizeof chunk->name);
  chunk->size = s.size_up_to(6);
  if (chunk->size != 0) chunk->data = s.random_bytes(chunk->size);
  chunk->location = s.one_of<png_byte>({PNG_HAVE_IHDR, PNG_AFTER_IDAT});
  CALL(png_set_unknown_chunks)(own.png, own.info, chunk, 1);
}

// The least that libpng takes for a profile: a header and no tags. The random tail keeps it from packing too
// small.
void set_profile(script& s, const codec& own, bool has_color) {
  constexpr png_byte size = 240;
  png_bytep profile = s.random_bytes(size);
  std::fill_n(profile, 132, 0);
  profile[3] = size;
  std::copy_n(has_color ? "mntrRGB XYZ " : "mntrGRAYXYZ ", 12, profile + 12);
  std::copy_n("acsp", 4, profile + 36);
  CALL(png_set_iCCP)(own.png, own.info, s.text("profile"), 0, profile, size);
}

void set_colors(script& s, const codec& own, int type, int depth) {
  const int entries = 1 << std::min(depth, 8), alphas = s.between(1, entries);
  auto* color = s.place(png_color_16{1, 1, 0, 1, 1});
  if (type == PNG_COLOR_TYPE_PALETTE) {
    auto* palette = reinterpret_cast<png_colorp>(s.random_bytes(3 * static_cast<std::size_t>(entries)));
    // Without one, the header cannot be written.
    if (!s.one_in(12)) CALL(png_set_PLTE)(own.png, own.info, palette, entries);
    if (s.one_in(2)) CALL(png_set_tRNS)
    (own.png, own.info, s.random_bytes(static_cast<std::size_t>(alphas)), alphas, nullptr);
  } else if (s.one_in(3)) {
    CALL(png_set_tRNS)(own.png, own.info, nullptr, s.between(0, 1), color);
  }
  if (s.one_in(3)) CALL(png_set_bKGD)(own.png, own.info, color);
  if (s.one_in(4)) CALL(png_set_sBIT)(own.png, own.info, s.place(png_color_8{1, 1, 1, 1, 1}));
  switch (s.below(6)) {
    case 0: return CALL(png_set_gAMA)(own.png, own.info, 0.6);
    case 1: return CALL(png_set_sRGB_gAMA_and_cHRM)(own.png, own.info, s.between(0, 3));
    case 2: return CALL(png_set_cHRM)(own.png, own.info, 0.31, 0.33, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06);
    case 3: return set_profile(s, own, (type & PNG_COLOR_MASK_COLOR) != 0);
    default: return;
  }
}

void set_notes(script& s, const codec& own) {
  if (s.one_in(2)) set_texts(s, own);
  if (s.one_in(3)) set_unknown_chunk(s, own);
  if (s.one_in(3)) CALL(png_set_pHYs)(own.png, own.info, 2'835, 5'670, s.between(0, 1));
  if (s.one_in(3)) CALL(png_set_oFFs)(own.png, own.info, -3, 8, s.between(0, 1));
  if (s.one_in(4))
    CALL(png_set_eXIf_1)(own.png, own.info, 9, reinterpret_cast<png_bytep>(s.text("MM-camera")));
  if (!s.one_in(3)) return;
  auto* time = s.unset<png_time>();
  CALL(png_convert_from_time_t)(time, s.between(0, 2'000'000'000));
  CALL(png_set_tIME)(own.png, own.info, time);
}

void write_rows(script& s, codec& own, int type, int depth, std::size_t width) {
  if (s.one_in(4)) CALL(png_write_info_before_PLTE)(own.png, own.info);
  CALL(png_write_info)(own.png, own.info);
  if (s.one_in(4))
    CALL(png_write_chunk)(own.png, reinterpret_cast<png_bytep>(s.text("rAWc")), s.random_bytes(5), 5);
  std::size_t row_size = CALL(png_get_rowbytes)(own.png, own.info);
  if (depth < 8 && s.one_in(3)) {
    CALL(png_set_packing)(own.png);
    row_size = width;
  } else if (depth >= 8 && (type & ~PNG_COLOR_MASK_COLOR) == 0 && s.one_in(3)) {
    CALL(png_set_filler)(own.png, 0, s.between(0, 1));
    row_size += width * static_cast<std::size_t>(depth / 8);
  }
  transform_keeping_size(s, own.png);
  make_rows(s, own, row_size);
  if (s.one_in(3)) return CALL(png_write_image)(own.png, own.rows);
  for (int pass = CALL(png_set_interlace_handling)(own.png); pass != 0; --pass) {
    for (std::size_t y = 0, count = 0; y < own.height; y += count) {
      count = 1 + s.below(own.height - y);
      count == 1 ? CALL(png_write_row)(own.png, own.rows[y])
                 : CALL(png_write_rows)(own.png, own.rows + y, static_cast<png_uint_32>(count));
      if (s.one_in(12)) CALL(png_write_flush)(own.png);
    }
  }
}

void write_picture(script& s, codec& own) {
  if (s.one_in(3))
    CALL(png_init_io)(own.png, own.file);
  else
    CALL(png_set_write_fn)
  (own.png, &own, transfer<false>, [](png_structp) { current_script->note("flush"); });
  if (s.one_in(10)) own.bytes_until_error = s.between(0, 300);
  if (s.one_in(6)) CALL(png_set_write_status_fn)(own.png, on_progress);
  if (s.one_in(3)) CALL(png_set_compression_buffer_size)(own.png, 32 + s.below(200));
  if (s.one_in(3))
    CALL(png_set_filter)(own.png, 0, s.one_of({PNG_FILTER_NONE, PNG_FILTER_PAETH, PNG_ALL_FILTERS}));
  CALL(png_set_compression_mem_level)(own.png, s.between(1, 4));

  const int type = s.one_of({PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_PALETTE, PNG_COLOR_TYPE_RGB,
                             PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGBA});
  const bool is_packed = type == PNG_COLOR_TYPE_GRAY || type == PNG_COLOR_TYPE_PALETTE;
  // Now and then, a depth that the type does not have.
  const int depth = is_packed != s.one_in(16) ? 1 << s.between(0, 3) : s.one_of({8, 16});
  const auto width = static_cast<png_uint_32>(s.between(1, 20)),
             height = static_cast<png_uint_32>(s.between(1, 7));
  CALL(png_set_IHDR)(own.png, own.info, width, height, depth, type, s.between(0, 1), 0, 0);
  set_colors(s, own, type, depth);
  set_notes(s, own);
  if (s.one_in(4)) {
    make_rows(s, own, CALL(png_get_rowbytes)(own.png, own.info), true);
    CALL(png_set_rows)(own.png, own.info, own.rows);
    own.rows[height - 1][0] ^= 1;
    return CALL(png_write_png)(own.png, own.info, s.one_of({PNG_TRANSFORM_IDENTITY, PNG_TRANSFORM_BGR}),
                               nullptr);
  }
  write_rows(s, own, type, depth, width);
  if (s.one_in(4)) set_texts(s, own);
  CALL(png_write_end)(own.png, s.one_in(5) ? nullptr : own.info);
}

bytes written_picture(script& s) {
  char* content = nullptr;
  std::size_t size = 0;
  codec& own = new_codec(s, CALL(png_create_write_struct), open_memstream(&content, &size));
  s.note("written", completes(s, own, write_picture));
  note_rows(s, own);
  if (s.one_in(4)) CALL(png_destroy_info_struct)(own.png, &own.info);
  CALL(png_destroy_write_struct)(&own.png, &own.info);
  s.note("destroyed", own.png == nullptr, own.info == nullptr, std::fclose(own.file));
  bytes file{content, content + size};
  std::free(content);
  s.note_memory("file", file.data(), file.size());
  return file;
}

// Reading

template <class Info, class... Number>
void note_numbers(script& s, const char* what, png_uint_32 (*get)(png_const_structp, Info, Number*...),
                  png_structp png, png_infop info) {
  const auto ask = [&](Number*... outputs) {
    s.note(what, get(png, info, outputs...));
    (s.note_memory(what, outputs), ...);
  };
  ask(s.unset_or_null<Number>()...);
}

// A pointer that libpng did not set still has its pattern, which is compared in place of what it leads to.
template <class T>
bool was_set(script& s, const char* what, T* const* output) {
  T* pattern = nullptr;
  std::memset(static_cast<void*>(&pattern), 0xEE, sizeof(void*));
  const bool is_set = output != nullptr && *output != pattern && *output != nullptr;
  is_set ? s.note(what) : s.note_memory(what, output);
  return is_set;
}

void note_color(script& s, const char* what, png_color_16p* color) {
  if (was_set(s, what, color))
    s.note(what, (*color)->index, (*color)->red, (*color)->green, (*color)->blue, (*color)->gray);
}

void note_colors(script& s, png_structp png, png_infop info) {
  auto* palette = s.unset<png_colorp>();
  int* count = s.unset<int>();
  s.note("PLTE", CALL(png_get_PLTE)(png, info, palette, count));
  if (was_set(s, "palette", palette)) s.note_memory("palette", *palette, static_cast<std::size_t>(*count));

  auto* alphas = s.unset_or_null<png_bytep>();
  auto* color = s.unset_or_null<png_color_16p>();
  s.note("tRNS", CALL(png_get_tRNS)(png, info, alphas, s.one_in(3) ? nullptr : count, color));
  s.note_memory("count", count);
  CALL(png_get_tRNS)(png, info, nullptr, count, nullptr);
  if (was_set(s, "alphas", alphas)) s.note_memory("alphas", *alphas, static_cast<std::size_t>(*count));
  note_color(s, "transparent", color);

  color = s.unset_or_null<png_color_16p>();
  s.note("bKGD", CALL(png_get_bKGD)(png, info, color));
  note_color(s, "background", color);

  auto* bits = s.unset_or_null<png_color_8p>();
  s.note("sBIT", CALL(png_get_sBIT)(png, info, bits));
  if (was_set(s, "bits", bits)) s.note_memory("bits", *bits);

  auto* name = s.unset<png_charp>();
  auto* profile = s.unset<png_bytep>();
  auto* size = s.unset<png_uint_32>();
  s.note("iCCP", CALL(png_get_iCCP)(png, info, name, s.unset_or_null<int>(), profile, size));
  if (was_set(s, "name", name)) s.note("name", *name);
  if (was_set(s, "profile", profile)) s.note_memory("profile", *profile, *size);
}

void note_chunk(script& s, const png_unknown_chunk& chunk) {
  s.note_memory("chunk", chunk.name, sizeof chunk.name);
  s.note_memory("data", chunk.data, chunk.size);
}

void note_notes(script& s, png_structp png, png_infop info) {
  auto* texts = s.unset_or_null<png_textp>();
  int* count = s.unset_or_null<int>();
  const auto found = static_cast<std::size_t>(CALL(png_get_text)(png, info, texts, count));
  s.note_memory("count", count);
  if (was_set(s, "texts", texts)) {
    for (const png_text& text : std::span{*texts, found}) {
      s.note("text", text.compression, text.key, or_null(text.text), text.text_length, text.itxt_length,
             or_null(text.lang), or_null(text.lang_key));
    }
  }
  auto* chunks = s.unset_or_null<png_unknown_chunkp>();
  const auto unknown = static_cast<std::size_t>(CALL(png_get_unknown_chunks)(png, info, chunks));
  if (was_set(s, "chunks", chunks)) {
    for (const png_unknown_chunk& chunk : std::span{*chunks, unknown}) note_chunk(s, chunk);
  }
  auto* time = s.unset_or_null<png_timep>();
  s.note("tIME", CALL(png_get_tIME)(png, info, time));
  if (was_set(s, "time", time)) s.note("time", (*time)->year, (*time)->month, (*time)->day, (*time)->second);

  auto* exif = s.unset_or_null<png_bytep>();
  auto* size = s.unset<png_uint_32>();
  s.note("eXIf", CALL(png_get_eXIf_1)(png, info, size, exif));
  if (was_set(s, "exif", exif)) s.note_memory("exif", *exif, *size);
}

void note_info(script& s, png_structp png, png_infop info) {
  s.note("valid", CALL(png_get_valid)(png, info, ~0U), CALL(png_get_channels)(png, info));
  s.note_memory("signature", CALL(png_get_signature)(png, info), 8);
  if (s.one_in(2)) note_colors(s, png, info);
  if (s.one_in(2)) note_notes(s, png, info);
  if (s.one_in(2)) return;
  note_numbers(s, "gAMA", CALL(png_get_gAMA), png, info);
  note_numbers(s, "sRGB", CALL(png_get_sRGB), png, info);
  note_numbers(s, "cHRM", CALL(png_get_cHRM_fixed), png, info);
  note_numbers(s, "pHYs", CALL(png_get_pHYs), png, info);
  note_numbers(s, "oFFs", CALL(png_get_oFFs), png, info);
}

void transform_changing_size(script& s, const codec& own) {
  if (CALL(png_get_color_type)(own.png, own.info) == PNG_COLOR_TYPE_RGB && s.one_in(6)) {
    // libpng goes on using this palette.
    auto* palette = reinterpret_cast<png_colorp>(s.random_bytes(s.shared(12), 12));
    auto* frequencies = s.one_in(2) ? reinterpret_cast<png_uint_16p>(s.random_bytes(8)) : nullptr;
    CALL(png_set_quantize)(own.png, palette, 4, s.between(3, 4), frequencies, 1);
    return s.note_memory("quantized", palette, 4);
  }
  for (auto* set :
       {CALL(png_set_expand), CALL(png_set_expand_16), CALL(png_set_gray_to_rgb), CALL(png_set_packing),
        CALL(png_set_strip_alpha), CALL(png_set_scale_16), CALL(png_set_tRNS_to_alpha)}) {
    if (s.one_in(5)) set(own.png);
  }
  if (s.one_in(8)) CALL(png_set_gamma)(own.png, 2.2, 0.6);
  if (s.one_in(8)) CALL(png_set_background)
  (own.png, s.place(png_color_16{0, 1, 1, 1, 1}), PNG_BACKGROUND_GAMMA_SCREEN, 0, 1);
}

// Returns the number of passes.
int prepare_rows(script& s, codec& own) {
  note_numbers(s, "IHDR", CALL(png_get_IHDR), own.png, own.info);
  note_info(s, own.png, own.info);
  transform_keeping_size(s, own.png);
  const int passes = CALL(png_set_interlace_handling)(own.png);
  if (s.one_in(3)) {
    CALL(png_start_read_image)(own.png);
  } else {
    transform_changing_size(s, own);
    CALL(png_read_update_info)(own.png, own.info);
  }
  make_rows(s, own, CALL(png_get_rowbytes)(own.png, own.info));
  return passes;
}

void set_reading_options(script& s, const codec& own) {
  // A flipped bit in the header must not ask for gigabytes.
  CALL(png_set_user_limits)(own.png, 100, 30);
  if (s.one_in(2))
    CALL(png_set_crc_action)(own.png, s.one_of({PNG_CRC_WARN_USE, PNG_CRC_QUIET_USE}), PNG_CRC_WARN_USE);
  if (s.one_in(4)) CALL(png_set_benign_errors)(own.png, s.between(0, 1));
  if (s.one_in(2)) {
    const int listed = s.between(0, 1);
    auto* list = listed != 0 ? reinterpret_cast<png_bytep>(s.text("prIv")) : nullptr;
    CALL(png_set_keep_unknown_chunks)(own.png, PNG_HANDLE_CHUNK_ALWAYS, list, listed);
  }
  if (!s.one_in(3)) return;
  const png_user_chunk_ptr on_chunk = [](png_structp png, png_unknown_chunkp chunk) {
    script& now = *current_script;
    now.note("for", static_cast<const char*>(
                        PLAIN_OR_WRAPPED(now.wrapped, "libpng16.so.16", png_get_user_chunk_ptr)(png)));
    note_chunk(now, *chunk);
    return now.one_in(10) ? -1 : now.between(0, 1);
  };
  CALL(png_set_read_user_chunk_fn)(own.png, s.text("chunks"), on_chunk);
}

void read_at_once(script& s, codec& own) {
  const int transforms = s.one_of({PNG_TRANSFORM_IDENTITY, PNG_TRANSFORM_EXPAND | PNG_TRANSFORM_GRAY_TO_RGB,
                                   PNG_TRANSFORM_PACKING | PNG_TRANSFORM_STRIP_16, PNG_TRANSFORM_BGR});
  CALL(png_read_png)(own.png, own.info, transforms, nullptr);
  own.rows = CALL(png_get_rows)(own.png, own.info);
  own.height = CALL(png_get_image_height)(own.png, own.info);
  // The bits after a row's last pixel are uninitialised.
  own.row_size =
      CALL(png_get_rowbytes)(own.png, own.info) - (CALL(png_get_bit_depth)(own.png, own.info) < 8 ? 1 : 0);
  note_info(s, own.png, own.info);
  note_rows(s, own);
  if (s.one_in(2)) CALL(png_free_data)(own.png, own.info, s.one_of({PNG_FREE_ROWS, PNG_FREE_TEXT}), -1);
  s.note("has rows", CALL(png_get_rows)(own.png, own.info) != nullptr);
}

void read_pass(script& s, const codec& own) {
  for (std::size_t y = 0, count = 0; y < own.height; y += count) {
    count = 1 + s.below(own.height - y);
    png_bytepp sparse = s.one_in(3) ? nullptr : own.rows + y,
               blocky = sparse == nullptr ? own.rows + y : nullptr;
    if (count != 1) {
      CALL(png_read_rows)(own.png, sparse, blocky, static_cast<png_uint_32>(count));
      continue;
    }
    png_bytep second = s.unset_or_null<png_byte>(own.row_size);
    CALL(png_read_row)(own.png, sparse != nullptr ? *sparse : nullptr, second);
    s.note_memory("second", second, own.row_size);
  }
}

void read_picture(script& s, codec& own) {
  set_reading_options(s, own);
  s.one_in(3) ? CALL(png_init_io)(own.png, own.file) : CALL(png_set_read_fn)(own.png, &own, transfer<true>);
  if (s.one_in(6)) CALL(png_set_read_status_fn)(own.png, on_progress);
  if (s.one_in(4)) {
    const std::size_t wanted = 1 + s.below(8);
    png_bytep start = s.buffer(wanted);
    const std::size_t size = std::fread(start, 1, wanted, own.file);
    s.note("is a PNG", CALL(png_sig_cmp)(start, 0, size) == 0);
    CALL(png_set_sig_bytes)(own.png, static_cast<int>(size));
  }
  if (s.one_in(5)) return read_at_once(s, own);
  CALL(png_read_info)(own.png, own.info);
  int passes = prepare_rows(s, own);
  if (s.one_in(3)) {
    CALL(png_read_image)(own.png, own.rows);
  } else {
    while (passes-- != 0) read_pass(s, own);
  }
  note_rows(s, own);
  CALL(png_read_end)(own.png, s.one_in(4) ? nullptr : own.info);
  note_info(s, own.png, own.info);
}

codec& progressive_codec(const script& s, png_structp png) {
  return *static_cast<codec*>(CALL(png_get_progressive_ptr)(png));
}

void on_header(png_structp png, png_infop info) {
  script& s = *current_script;
  codec& own = progressive_codec(s, png);
  s.note("same", png == own.png, info == own.info);
  prepare_rows(s, own);
  if (s.one_in(4)) s.note("paused", CALL(png_process_data_pause)(png, 1));
}

void on_row(png_structp png, png_bytep row, png_uint_32 y, int pass) {
  script& s = *current_script;
  const codec& own = progressive_codec(s, png);
  s.note("row", row != nullptr, y, pass);
  if (y >= own.height) return;
  CALL(png_progressive_combine_row)(png, own.rows[y], row);
  s.note_memory("combined", own.rows[y], own.row_size);
}

void read_progressively(script& s, codec& own) {
  set_reading_options(s, own);
  const png_progressive_end_ptr on_end = [](png_structp png, png_infop info) {
    note_info(*current_script, png, info);
  };
  CALL(png_set_progressive_read_fn)(own.png, &own, on_header, on_row, s.one_in(4) ? nullptr : on_end);
  for (std::size_t size = 1; size != 0;) {
    const std::size_t room = 1 + s.size_up_to(10);
    png_bytep piece = s.buffer(room);
    size = std::fread(piece, 1, room, own.file);
    CALL(png_process_data)(own.png, own.info, piece, size);
  }
}

void write_and_read(script& s, void (*read)(script&, codec&)) {
  bytes file = written_picture(s);
  s.maybe_corrupt(file);
  // Some C libraries refuse an empty stream.
  file.push_back(0);
  codec& own = new_codec(s, CALL(png_create_read_struct), fmemopen(file.data(), file.size(), "rb"));
  s.note("read", completes(s, own, read));
  s.note("position", std::ftell(own.file));
  CALL(png_destroy_read_struct)(&own.png, &own.info, nullptr);
  s.note("destroyed", own.png == nullptr, own.info == nullptr, std::fclose(own.file));
}

TEST_CASE("libpng writes and reads rows and chunks in any way as the plain library does", "[any][property]") {
  check_script([](script& s) { write_and_read(s, read_picture); }, 250);
}

TEST_CASE("libpng takes a picture in pieces of any size as the plain library does", "[any][property]") {
  check_script([](script& s) { write_and_read(s, read_progressively); }, 120);
}

}  // namespace png_scripts

#undef CALL
