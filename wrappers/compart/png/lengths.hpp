#pragma once

// The lengths that libpng's arguments do not give. A row's size depends on the header and the
// transformations, so it is noted with the handle as calls change it.

#include <png.h>

#include <compart/wrap.hpp>
#include <ctime>

#pragma GCC visibility push(hidden)
namespace compart::words::library_png {

// Sizes are zero where they are not known.
enum note : std::uint8_t {
  row_bytes,
  rows,
  is_resized,
  unpacked_row_bytes,
  filled_row_bytes,
  own_depth,
  own_channels
};

inline std::size_t row_size_in_info(const arguments& call) {
  return png_get_rowbytes(call.get<png_structp>(0), call.get<png_infop>(1));
}

inline std::size_t row_count_in_info(const arguments& call) {
  return png_get_image_height(call.get<png_structp>(0), call.get<png_infop>(1));
}

inline void rows_settled(const arguments& call, handle_notes& notes) {
  notes.values[row_bytes] = row_size_in_info(call);
  notes.values[rows] = row_count_in_info(call);
}

// Until png_read_update_info.
inline void rows_resized(const arguments& /*call*/, handle_notes& notes) {
  notes.values[row_bytes] = 0;
  notes.values[is_resized] = 1;
}

inline void header_read(const arguments& call, handle_notes& notes) {
  rows_settled(call, notes);
  if (notes.values[is_resized] != 0) rows_resized(call, notes);
}

// A writer has no png_read_update_info, and only these two transformations change what it reads.
inline void header_written(const arguments& call, handle_notes& notes) {
  // Only the first info's header is written.
  if (notes.values[unpacked_row_bytes] != 0) return;
  rows_settled(call, notes);
  const auto* const writer = call.get<png_structp>(0);
  const auto* const header = call.get<png_infop>(1);
  const std::size_t width = png_get_image_width(writer, header);
  const bool takes_filler = (png_get_color_type(writer, header) & ~PNG_COLOR_MASK_COLOR) == 0;
  notes.values[unpacked_row_bytes] = width;
  notes.values[filled_row_bytes] =
      notes.values[row_bytes] + (takes_filler ? width * (png_get_bit_depth(writer, header) / 8U) : 0);
}

inline void grow_rows(const arguments& call, handle_notes& notes, note size_for_writer) {
  if (notes.values[size_for_writer] == 0) return rows_resized(call, notes);
  notes.values[row_bytes] = std::max(notes.values[row_bytes], notes.values[size_for_writer]);
}

inline void rows_unpacked(const arguments& call, handle_notes& notes) {
  grow_rows(call, notes, unpacked_row_bytes);
}
inline void rows_filled(const arguments& call, handle_notes& notes) {
  grow_rows(call, notes, filled_row_bytes);
}

// For png_set_user_transform_info. Its sizes mean nothing to a writer, and zero is for no change.
inline void transform_announced(const arguments& call, handle_notes& notes) {
  notes.values[own_depth] = call.get<png_byte>(2);
  notes.values[own_channels] = call.get<png_byte>(3);
  const bool is_writing = notes.values[unpacked_row_bytes] != 0;
  if (!is_writing && notes.values[own_depth] + notes.values[own_channels] != 0) rows_resized(call, notes);
}

// A reader's own transformation may widen the row in place, to the size that it announced.
template <bool Reads>
std::size_t row_to_transform(const arguments& call) {
  const auto* given = call.get<png_row_infop>(1);
  if (given == nullptr) return 0;
  const handle_notes notes = Reads ? notes_of(call.get<png_structp>(0)) : handle_notes{};
  const std::size_t depth = notes.values[own_depth] != 0 ? notes.values[own_depth] : given->bit_depth;
  const std::size_t channels = notes.values[own_channels] != 0 ? notes.values[own_channels] : given->channels;
  return std::max<std::size_t>(given->rowbytes, (given->width * depth * channels + 7) / 8);
}

inline std::size_t row_count(const arguments& call) {
  return notes_of(call.get<png_structp>(0)).values[rows];
}

inline std::size_t row_size(const arguments& call) {
  const std::size_t size = notes_of(call.get<png_structp>(0)).values[row_bytes];
  return size != 0 ? size : unknown_length;
}

// A copy of the rows from png_set_rows has the size that the header gives.
inline int transforms_resize(const arguments& call) {
  constexpr int keep_size = PNG_TRANSFORM_PACKSWAP | PNG_TRANSFORM_INVERT_MONO | PNG_TRANSFORM_SHIFT |
                            PNG_TRANSFORM_BGR | PNG_TRANSFORM_SWAP_ALPHA | PNG_TRANSFORM_SWAP_ENDIAN |
                            PNG_TRANSFORM_INVERT_ALPHA;
  return (call.get<int>(2) & ~keep_size) != 0 ? 1 : -1;
}

// For png_data_freer. Of all that the application gives or gets, only the rows are an array of buffers.
inline int who_frees(const arguments& call) {
  const bool has_rows = (call.get<png_uint_32>(3) & PNG_FREE_ROWS) != 0;
  if (call.get<int>(2) == PNG_DESTROY_WILL_FREE_DATA) return has_rows ? 1 : -1;
  return has_rows ? 0 : 2;
}

// For png_free_data.
inline bool frees_rows(const arguments& call) { return (call.get<png_uint_32>(2) & PNG_FREE_ROWS) != 0; }

// Without a function of the application's, libpng takes its data to be a FILE.
inline bool uses_stdio(const arguments& call) { return call.get<png_rw_ptr>(2) == nullptr; }

inline bool is_international(const arguments& text) { return text.get<png_text>(0).compression > 0; }

// The caller need not ask for the count.
inline std::size_t transparent_count(const arguments& call) {
  int count = 0;
  if (const auto* asked = call.get<const int*>(3))
    count = *asked;
  else
    png_get_tRNS(call.get<png_structp>(0), call.get<png_infop>(1), nullptr, &count, nullptr);
  return static_cast<std::size_t>(std::max(count, 0));
}

inline std::size_t palette_size(const arguments& call) {
  png_colorp palette = nullptr;
  int count = 0;
  png_get_PLTE(call.get<png_structp>(0), call.get<png_infop>(1), &palette, &count);
  return static_cast<std::size_t>(std::clamp(count, 0, PNG_MAX_PALETTE_LENGTH));
}

// libpng allocates the most, and the palette may have been dropped since.
inline std::size_t histogram_size(const arguments& call) {
  const std::size_t count = palette_size(call);
  return count != 0 ? count : PNG_MAX_PALETTE_LENGTH;
}

inline std::size_t gray_levels(const arguments& call) {
  const int depth = call.get<int>(0);
  return depth == 1 || depth == 2 || depth == 4 || depth == 8 ? std::size_t{1} << depth : 0;
}

// An element of pCAL's array of strings.
struct calibration_parameter {
  char* digits;
};

// libpng refuses any other number before it looks at the array.
inline std::size_t calibration_count(const arguments& call) {
  const int count = call.get<int>(6);
  return count >= 0 && count <= 255 ? static_cast<std::size_t>(count) : 0;
}

// With the null that ends libpng's own array.
inline std::size_t calibration_size(const arguments& call) {
  const auto* count = call.get<const int*>(6);
  return count != nullptr ? static_cast<std::size_t>(std::max(*count, 0)) + 1 : 0;
}

inline constexpr std::uint32_t date_size = 29;
inline std::size_t date_written(const arguments& call) { return call.result<int>() != 0 ? date_size : 0; }

inline std::size_t signature_size(const arguments& call) {
  constexpr std::size_t whole = 8;
  return std::min(std::min(call.get<std::size_t>(1), whole) + std::min(call.get<std::size_t>(2), whole),
                  whole);
}

// Four letters and a zero each.
inline std::size_t chunk_list_size(const arguments& call) {
  return 5 * static_cast<std::size_t>(std::max(call.get<int>(3), 0));
}

// The last row needs no padding after it.
template <std::size_t Stride>
std::size_t pixels_size(const arguments& call) {
  const auto* picture = call.get<png_imagep>(0);
  if (picture == nullptr || picture->height == 0) return 0;
  const std::size_t row = std::size_t{picture->width} * PNG_IMAGE_PIXEL_CHANNELS(picture->format);
  const auto stride = static_cast<std::size_t>(std::abs(std::int64_t{call.get<png_int_32>(Stride)}));
  const std::size_t components =
      std::min(detail::saturated_product(std::max(stride, row), picture->height - 1), SIZE_MAX - row) + row;
  return detail::saturated_product(components, PNG_IMAGE_PIXEL_COMPONENT_SIZE(picture->format));
}

inline std::size_t colormap_size(const arguments& call) {
  const auto* picture = call.get<png_imagep>(0);
  const bool has_map = picture != nullptr && (picture->format & PNG_FORMAT_FLAG_COLORMAP) != 0;
  return has_map ? std::size_t{picture->colormap_entries} * PNG_IMAGE_SAMPLE_SIZE(picture->format) : 0;
}

// On failure the number is what would have been needed.
inline std::size_t encoded_size(const arguments& call) {
  return call.result<int>() != 0 ? *call.get<png_alloc_size_t*>(2) : unknown_length;
}

inline void set_image_error(const arguments& call, const char* message) {
  auto* picture = call.get<png_imagep>(0);
  if (picture == nullptr) return;
  picture->warning_or_error |= PNG_IMAGE_ERROR;
  picture->message[std::string_view{message}.copy(picture->message, sizeof picture->message - 1)] = '\0';
}

}  // namespace compart::words::library_png
#pragma GCC visibility pop
