#pragma once

// Which calls may change the numbers that an application's rows are measured by, and to what. A library that
// could choose them would lead the next copy past the end of a row.

#include <compart/jpeg/errors.hpp>
#include <compart/synced.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::jpeg {

// Values of global_state, which only the library's own headers name.
inline constexpr int destroyed = 0, compressor_at_start = 100, decompressor_at_start = 200, in_header = 201,
                     ready = 202;

// Places in a handle's notes. The library could lie about global_state, so the stage is noted too.
enum note : std::uint8_t {
  coefficient_source,
  stage,
  image_width,
  component_count,
  eighths,  // of the image's size that the output has
  output_width,
  output_height,
  output_components
};
enum stages : std::uint8_t { before_header, after_header, started };

inline const jpeg_decompress_struct& decompressor_in(const arguments& call) {
  return *call.get<j_decompress_ptr>(0);
}
inline handle_notes notes_in(const arguments& call) { return words::notes_of(call.get<const void*>(0)); }
inline std::size_t divided_up(std::size_t number, std::size_t unit) { return (number + unit - 1) / unit; }

inline bool reads_header(const arguments& call, std::string_view function) {
  return function == "jpeg_read_header" ||
         (function == "jpeg_consume_input" && notes_in(call).values[stage] == before_header);
}
// A second frame header is an error, but the library stores its numbers first.
inline bool reads_markers(const arguments& call, std::string_view function) {
  return reads_header(call, function) || function == "jpeg_read_coefficients" ||
         notes_in(call).values[stage] == started;
}
// Only libjpeg.so.8 does that for coefficients, and only if no decompression has started.
inline bool measures_for_coefficients(const arguments& call) {
  return JPEG_LIB_VERSION == 80 && notes_in(call).values[stage] != started;
}
inline bool measures_output(const arguments& call, std::string_view function) {
  return reads_header(call, function) || function == "jpeg_calc_output_dimensions" ||
         function == "jpeg_core_output_dimensions" || function == "jpeg_start_decompress" ||
         function == "jpeg_crop_scanline" ||
         (function == "jpeg_read_coefficients" && measures_for_coefficients(call));
}
inline bool scales_blocks(const arguments& call, std::string_view function) {
  return measures_output(call, function) || function == "jpeg_start_compress" ||
         function == "jpeg_write_coefficients";
}
inline bool copies_parameters(const arguments& /*call*/, std::string_view function) {
  return function == "jpeg_copy_critical_parameters";
}
inline bool takes_coefficients(const arguments& call, std::string_view function) {
  return copies_parameters(call, function) || function == "jpeg_write_coefficients";
}
inline bool lays_out_components(const arguments& call, std::string_view function) {
  return reads_header(call, function) || copies_parameters(call, function) ||
         function == "jpeg_set_defaults" || function == "jpeg_set_colorspace" ||
         function == "jpeg_default_colorspace";
}

// Otherwise the application would follow pointers that have not been brought up to date.
inline const char* has_components(const arguments& call) {
  const jpeg_decompress_struct& codec = decompressor_in(call);
  return call.result<int>() != JPEG_HEADER_OK || (codec.global_state == ready && codec.comp_info != nullptr)
             ? nullptr
             : "it claims to have read a header, and its struct says otherwise";
}
inline void note_header(const arguments& call, handle_notes& notes) {
  notes.values[stage] = call.result<int>() == JPEG_HEADER_OK ? after_header : before_header;
}
inline void note_input(const arguments& call, handle_notes& notes) {
  if (notes.values[stage] == before_header && call.result<int>() == JPEG_REACHED_SOS)
    notes.values[stage] = after_header;
}
inline void forget_image(const arguments& /*call*/, handle_notes& notes) { notes = {}; }
inline void forget_if_finished(const arguments& call, handle_notes& notes) {
  if (call.result<boolean>() != FALSE) notes = {};
}

inline int components_of_pixel(const jpeg_decompress_struct& codec) {
  if (codec.quantize_colors != FALSE) return 1;
  switch (codec.out_color_space) {
    case JCS_GRAYSCALE: return 1;
    case JCS_RGB:
    case JCS_YCbCr:
    case JCS_EXT_RGB:
    case JCS_EXT_BGR:
    case JCS_RGB565: return 3;
    default: break;
  }
  return codec.out_color_space > JCS_UNKNOWN && codec.out_color_space < JCS_RGB565 ? 4 : codec.num_components;
}

// The output that the header and the application's choices lead to.
inline void expect_output(const arguments& call, handle_notes& notes) {
  if (notes.values[stage] == started) return;
  const jpeg_decompress_struct& codec = decompressor_in(call);
  unsigned scale = 1;
  while (scale < 2 * DCTSIZE && codec.scale_num * DCTSIZE > codec.scale_denom * scale) ++scale;
  notes.values[image_width] = codec.image_width;
  notes.values[component_count] = static_cast<std::size_t>(std::max(codec.num_components, 0));
  notes.values[eighths] = scale;
  notes.values[output_width] = divided_up(std::size_t{codec.image_width} * scale, DCTSIZE);
  notes.values[output_height] = divided_up(std::size_t{codec.image_height} * scale, DCTSIZE);
  notes.values[output_components] = static_cast<std::size_t>(components_of_pixel(codec));
}
// That leaves the number of components as it was.
inline void expect_core_output(const arguments& call, handle_notes& notes) {
  if (notes.values[stage] == started) return;
  expect_output(call, notes);
  notes.values[output_components] = static_cast<std::size_t>(decompressor_in(call).output_components);
}
inline void note_start(const arguments& call, handle_notes& notes) {
  expect_output(call, notes);
  notes.values[stage] = started;
}

inline const char* has_output(const jpeg_decompress_struct& codec, const handle_notes& notes) {
  return codec.output_width == notes.values[output_width] &&
                 codec.output_height == notes.values[output_height] &&
                 static_cast<std::size_t>(codec.output_components) == notes.values[output_components]
             ? nullptr
             : "the output's dimensions do not follow from the image's";
}
inline const char* is_as_expected(const arguments& call) {
  return has_output(decompressor_in(call), notes_in(call));
}
inline const char* is_as_expected_for_coefficients(const arguments& call) {
  if (!measures_for_coefficients(call)) return nullptr;
  handle_notes expected{};
  expect_core_output(call, expected);
  return has_output(decompressor_in(call), expected);
}
inline void note_width(const arguments& call, handle_notes& notes) {
  notes.values[output_width] = decompressor_in(call).output_width;
}
inline const char* is_as_cropped(const arguments& call) {
  const jpeg_decompress_struct& codec = decompressor_in(call);
  const handle_notes notes = notes_in(call);
  return codec.output_width == *call.get<const JDIMENSION*>(2) &&
                 codec.output_width <= notes.values[output_width] &&
                 codec.output_height == notes.values[output_height] &&
                 static_cast<std::size_t>(codec.output_components) == notes.values[output_components]
             ? nullptr
             : "the output's dimensions do not follow from the cropped width";
}

}  // namespace compart::detail::jpeg
#pragma GCC visibility pop
