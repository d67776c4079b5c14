// libpng's rarer chunks, and its conversions of the numbers and dates in chunks.

#include "png_codec.hpp"

#define CALL(name) PLAIN_OR_WRAPPED(s.wrapped, "libpng16.so.16", name)

namespace png_chunks {

using namespace png_codec;

template <class Result, class Info, class... Number>
void note_numbers(script& s, const codec& own, const char* what,
                  Result (*get)(png_const_structp, Info, Number*...)) {
  const auto ask = [&](Number*... outputs) {
    s.note(what, get(own.png, own.info, outputs...));
    (s.note_memory(what, outputs), ...);
  };
  ask(s.unset<Number>()...);
}

void note_calibration(script& s, const codec& own) {
  auto *purpose = s.place<char*>(nullptr), *units = s.place<char*>(nullptr);
  auto* range = s.unset<png_int_32>(2);
  int *type = s.unset<int>(), *count = s.unset<int>();
  auto* parameters = s.place<char**>(nullptr);
  const png_uint_32 found = CALL(png_get_pCAL)(own.png, own.info, purpose, range, range + 1, type, count,
                                               units, s.one_in(8) ? nullptr : parameters);
  s.note("pCAL", found, or_null(*purpose), range[0], range[1], *type, *count, or_null(*units));
  for (int index = 0; found != 0 && index <= *count; ++index)
    s.note("parameter", or_null((*parameters)[index]));
}

void note_chunks(script& s, const codec& own, std::size_t colors) {
  auto* histogram = s.place<png_uint_16p>(nullptr);
  s.note("hIST", CALL(png_get_hIST)(own.png, own.info, histogram));
  s.note_memory("histogram", *histogram, colors);
  note_calibration(s, own);

  auto* sizes = s.place(std::array<char*, 2>{});
  s.note("sCAL", CALL(png_get_sCAL_s)(own.png, own.info, s.unset<int>(), sizes->data(), sizes->data() + 1));
  s.note("sizes", or_null(sizes->front()), or_null(sizes->back()));
  auto* palettes = s.place<png_sPLT_tp>(nullptr);
  const auto count = static_cast<std::size_t>(CALL(png_get_sPLT)(own.png, own.info, palettes));
  for (const png_sPLT_t& each : std::span{*palettes, count}) {
    s.note("sPLT", each.name, each.depth);
    s.note_memory("entries", each.entries, static_cast<std::size_t>(each.nentries));
  }
  s.note("eXIf", CALL(png_get_eXIf)(own.png, own.info, s.unset<png_bytep>()));

  note_numbers(s, own, "XYZ", CALL(png_get_cHRM_XYZ));
  note_numbers(s, own, "XYZ", CALL(png_get_cHRM_XYZ_fixed));
  note_numbers(s, own, "ratio", CALL(png_get_pixel_aspect_ratio));
  note_numbers(s, own, "ratio", CALL(png_get_pixel_aspect_ratio_fixed));
  for (auto* get : {CALL(png_get_x_offset_inches), CALL(png_get_y_offset_inches)})
    note_numbers(s, own, "inches", get);
  for (auto* get : {CALL(png_get_x_offset_microns), CALL(png_get_y_offset_microns),
                    CALL(png_get_x_offset_inches_fixed), CALL(png_get_y_offset_inches_fixed)})
    note_numbers(s, own, "offset", get);
  note_numbers(s, own, "sCAL", CALL(png_get_sCAL));
  // This is an error if the size is too large for it.
  if (s.one_in(2)) note_numbers(s, own, "sCAL", CALL(png_get_sCAL_fixed));
}

void set_suggested_palettes(script& s, const codec& own) {
  const std::size_t count = 1 + s.below(3);
  auto* palettes = s.unset<png_sPLT_t>(count);
  for (png_sPLT_t& each : std::span{palettes, count}) {
    const std::size_t entries = 1 + s.below(9);
    each = {s.text(s.one_of({"web", "print"})), s.one_of<png_byte>({8, 16}),
            random_array<png_sPLT_entry>(s, entries), static_cast<png_int_32>(entries)};
  }
  CALL(png_set_sPLT)(own.png, own.info, palettes, static_cast<int>(count));
}

void set_calibration(script& s, const codec& own) {
  const int type = s.between(0, 3), count = type == 0 ? 2 : type == 3 ? 4 : 3;
  auto* parameters = s.unset<char*>(4);
  for (int index = 0; index < count; ++index) parameters[index] = s.text(s.one_of({"1", "-2.5e3", "0.125"}));
  CALL(png_set_pCAL)
  (own.png, own.info, s.text("depth"), -5, 900, type, s.one_in(12) ? 1'000'000 : count, s.text("m"),
   parameters);
}

constexpr std::size_t colors = 256;

void write_chunks(script& s, codec& own) {
  // If the size is too small, libpng gives the struct to free() and makes another.
  if (s.one_in(3)) CALL(png_info_init_3)(&own.info, own.blocks.live.empty() && s.one_in(2) ? 1 : 100'000);
  set_header(s, own, PNG_COLOR_TYPE_PALETTE, 0);
  auto* palette = s.unset<png_color>(colors);
  CALL(png_build_grayscale_palette)(s.one_of({1, 2, 3, 4, 8}), palette);
  CALL(png_set_PLTE)(own.png, own.info, palette, colors);
  if (s.one_in(2)) CALL(png_set_hIST)(own.png, own.info, random_array<png_uint_16>(s, colors));
  if (s.one_in(2)) set_calibration(s, own);
  if (s.one_in(2)) set_suggested_palettes(s, own);
  if (s.one_in(4)) CALL(png_set_eXIf)(own.png, own.info, s.buffer(4));
  switch (s.below(4)) {
    case 0: CALL(png_set_sCAL)(own.png, own.info, PNG_SCALE_METER, 0.25, s.one_of({3.0, 1e9})); break;
    case 1: CALL(png_set_sCAL_fixed)(own.png, own.info, PNG_SCALE_RADIAN, 12'345, 7); break;
    case 2:
      CALL(png_set_sCAL_s)(own.png, own.info, PNG_SCALE_METER, s.text("4e-2"), s.text(s.one_of({"8", "x"})));
      break;
    default: break;
  }
  if (s.one_in(2))
    CALL(png_set_cHRM_XYZ)(own.png, own.info, 0.41, 0.21, 0.02, 0.36, 0.72, 0.12, 0.18, 0.07, 0.95);
  else if (s.one_in(2))
    CALL(png_set_cHRM_XYZ_fixed)
  (own.png, own.info, 41'000, 21'000, 2'000, 36'000, 72'000, 12'000, 18'000, 7'000, 95'000);
  if (s.one_in(2)) CALL(png_set_pHYs)(own.png, own.info, 300, 200, PNG_RESOLUTION_METER);
  if (s.one_in(2)) CALL(png_set_oFFs)(own.png, own.info, -70'000, 9, PNG_OFFSET_MICROMETER);
  CALL(png_set_text_compression_mem_level)(own.png, s.between(1, 4));
  CALL(png_set_text_compression_strategy)(own.png, s.one_of({Z_FIXED, Z_HUFFMAN_ONLY}));
  CALL(png_set_text_compression_window_bits)(own.png, s.between(7, 16));
  CALL(png_set_text_compression_method)(own.png, Z_DEFLATED);
  CALL(png_set_filter_heuristics)(own.png, 2, 1, s.place(1.0), s.unset<double>(5));
  CALL(png_set_filter_heuristics_fixed)(own.png, 2, 1, s.place(1), s.unset<png_fixed_point>(5));
  png_text comment{
      PNG_TEXT_COMPRESSION_zTXt, s.text("Comment"), s.text(std::string(300, 'a')), 0, 0, nullptr, nullptr};
  CALL(png_set_text)(own.png, own.info, &comment, 1);
  CALL(png_write_info)(own.png, own.info);
  CALL(png_write_image)(own.png, random_rows(s, own));
  CALL(png_write_end)(own.png, nullptr);
  note_chunks(s, own, colors);
}

void read_chunks(script& s, codec& own) {
  CALL(png_set_keep_unknown_chunks)
  (own.png, PNG_HANDLE_CHUNK_NEVER, reinterpret_cast<png_bytep>(s.text("prIv")), 1);
  s.note("kept", CALL(png_handle_as_unknown)(
                     own.png, s.copy(s.one_of<bytes>({{'p', 'r', 'I', 'v'}, {'z', 'T', 'X', 't'}}))));
  CALL(png_read_info)(own.png, own.info);
  s.note("reset", CALL(png_reset_zstream)(own.png));
  note_chunks(s, own, colors);
}

void convert(script& s, codec& own) {
  png_bytep stored = s.buffer(12);
  CALL(png_save_uint_32)(stored, static_cast<png_uint_32>(s.below(1UL << 32)));
  CALL(png_save_int_32)(stored + 4, s.between(-1'000, 1'000));
  CALL(png_save_uint_16)(stored + 8, static_cast<unsigned>(s.below(1 << 16)));
  s.note_memory("stored", stored, 12);
  s.note("loaded", CALL(png_get_uint_32)(stored), CALL(png_get_int_32)(stored + 4),
         CALL(png_get_uint_16)(stored + 8));

  const std::time_t seconds = s.between(0, 2'000'000'000);
  auto* time = s.unset<png_time>();
  CALL(png_convert_from_struct_tm)(time, gmtime_r(&seconds, s.unset<std::tm>()));
  if (s.one_in(4)) time->month = 13;
  char* date = s.unset<char>(29);
  s.note("date", CALL(png_convert_to_rfc1123_buffer)(date, time),
         or_null(CALL(png_convert_to_rfc1123)(own.png, time)));
  s.note_memory("date", date, 29);
  s.note("positive", CALL(png_get_uint_31)(own.png, stored));
}

TEST_CASE("libpng's rarer chunks are written and read as by the plain library", "[any][property]") {
  check_script([](script& s) { write_and_read(s, write_chunks, read_chunks, false); }, 80);
}

TEST_CASE("libpng converts numbers and dates as the plain library does", "[any][property]") {
  check_script(
      [](script& s) {
        codec own;
        begin(s, own, true, false);
        attempt(s, own, convert);
        end(s, own, true);
      },
      40);
}

}  // namespace png_chunks

#undef CALL
