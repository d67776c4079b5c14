#pragma once

// All of <png.h> behind the gate, and zlib with it.

#include <png.h>

#include <compart/zlib.hpp>

#ifdef COMPART_DETAIL_PLAIN
// Calls go straight to the library.
#elif PNG_LIBPNG_VER < 10631 || PNG_LIBPNG_VER >= 10700 || defined(PNG_PREFIX)
#error "compart needs libpng 1.6, from 1.6.31, without PNG_PREFIX"
#else
#include <compart/added.hpp>
#include <compart/png/lengths.hpp>

// A preload library meets newer versions than it was built with.
#if defined(COMPART_DETAIL_PRELOAD) && !defined(PNG_cICP_SUPPORTED)
extern "C" {
png_uint_32 png_get_cICP(png_const_structrp, png_const_inforp, png_bytep, png_bytep, png_bytep, png_bytep);
void png_set_cICP(png_const_structrp, png_inforp, png_byte, png_byte, png_byte, png_byte);
}
#endif
#if defined(COMPART_DETAIL_PRELOAD) && !defined(PNG_cLLI_SUPPORTED) && !defined(PNG_mDCV_SUPPORTED)
extern "C" {
png_uint_32 png_get_cLLI(png_const_structrp, png_const_inforp, double*, double*);
png_uint_32 png_get_cLLI_fixed(png_const_structrp, png_const_inforp, png_uint_32p, png_uint_32p);
void png_set_cLLI(png_const_structrp, png_inforp, double, double);
void png_set_cLLI_fixed(png_const_structrp, png_inforp, png_uint_32, png_uint_32);
png_uint_32 png_get_mDCV(png_const_structrp, png_const_inforp, double*, double*, double*, double*, double*,
                         double*, double*, double*, double*, double*);
png_uint_32 png_get_mDCV_fixed(png_const_structrp, png_const_inforp, png_fixed_point*, png_fixed_point*,
                               png_fixed_point*, png_fixed_point*, png_fixed_point*, png_fixed_point*,
                               png_fixed_point*, png_fixed_point*, png_uint_32p, png_uint_32p);
void png_set_mDCV(png_const_structrp, png_inforp, double, double, double, double, double, double, double,
                  double, double, double);
void png_set_mDCV_fixed(png_const_structrp, png_inforp, png_fixed_point, png_fixed_point, png_fixed_point,
                        png_fixed_point, png_fixed_point, png_fixed_point, png_fixed_point, png_fixed_point,
                        png_uint_32, png_uint_32);
}
#endif

// clang-format off
COMPART_LIBRARY(png, "libpng16.so.16", version_from("png_get_libpng_ver"), separates_user_data, keeps_own_heap);

COMPART_DETAIL_ADDS_TYPES(png);
COMPART_HANDLE(png, png,  png_struct);
COMPART_HANDLE(png, info, png_info);

COMPART_STRUCT(png, color,    png_color,    (red, value) (green, value) (blue, value));
COMPART_STRUCT(png, color_8,  png_color_8,  (red, value) (green, value) (blue, value) (gray, value) (alpha, value));
COMPART_STRUCT(png, color_16, png_color_16, (index, value) (red, value) (green, value) (blue, value) (gray, value));
COMPART_STRUCT(png, moment,   png_time,     (year, value) (month, value) (day, value) (hour, value) (minute, value) (second, value));
COMPART_STRUCT(png, chunk,    png_unknown_chunk, (name, value) (data, in(length_at(size))) (size, value) (location, value));
COMPART_STRUCT(png, text,     png_text,
  (compression, value) (key, c_string) (text, c_string) (text_length, value) (itxt_length, value)
  (lang, c_string.only_if(is_international)) (lang_key, c_string.only_if(is_international)));
COMPART_STRUCT(png, image,    png_image,
  (opaque, compart::words::opaque) (version, value) (width, value) (height, value) (format, value) (flags, value)
  (colormap_entries, value) (warning_or_error, value) (message, value));
COMPART_STRUCT(png_added, swatch, png_sPLT_entry, (red, value) (green, value) (blue, value) (alpha, value) (frequency, value));
COMPART_STRUCT(png_added, swatches, png_sPLT_t,   (name, c_string) (depth, value) (entries, in(length_at(nentries)).of(swatch)) (nentries, value));
COMPART_STRUCT(png_added, row_info, png_row_info, (width, value) (rowbytes, value) (color_type, value) (bit_depth, value) (channels, value) (pixel_depth, value));
COMPART_STRUCT(png_added, calibration, calibration_parameter, (digits, c_string));
COMPART_STRUCT(png_added, calendar, std::tm,
  (tm_sec, value) (tm_min, value) (tm_hour, value) (tm_mday, value) (tm_mon, value) (tm_year, value) (tm_wday, value) (tm_yday, value)
  (tm_isdst, value) (tm_gmtoff, value) (tm_zone, opaque));

COMPART_CALLBACK(png, jump,       png_longjmp_ptr,          (jump_buffer)(value),                            never_returns);
COMPART_CALLBACK(png, on_error,   png_error_ptr,            (uses(png))(c_string),                           handles_errors);
COMPART_CALLBACK(png, on_warning, png_error_ptr,            (uses(png))(c_string),                           cannot_fail);
COMPART_CALLBACK(png, reader,     png_rw_ptr,               (uses(png))(out(length_at(2)))(value),           cannot_fail);
COMPART_CALLBACK(png, writer,     png_rw_ptr,               (uses(png))(in(length_at(2)))(value),            cannot_fail);
COMPART_CALLBACK(png, flusher,    png_flush_ptr,            (uses(png)),                                     cannot_fail);
COMPART_CALLBACK(png, on_status,  png_read_status_ptr,      (uses(png))(value)(value),                       cannot_fail);
COMPART_CALLBACK(png, on_info,    png_progressive_info_ptr, (uses(png).noting(header_read))(uses(info)),     cannot_fail);
COMPART_CALLBACK(png, on_end,     png_progressive_end_ptr,  (uses(png))(uses(info)),                         cannot_fail);
COMPART_CALLBACK(png, on_row,     png_progressive_row_ptr,  (uses(png))(in(computed(row_size)))(value)(value), cannot_fail);
COMPART_CALLBACK(png, on_chunk,   png_user_chunk_ptr,       (uses(png))(in(chunk)),                          cannot_fail);
COMPART_CALLBACK(png_added, on_row_read, png_user_transform_ptr, (uses(png))(inout(row_info))(inout(computed(row_to_transform<true>))),  cannot_fail);
COMPART_CALLBACK(png_added, on_row_written, png_user_transform_ptr, (uses(png))(inout(row_info))(inout(computed(row_to_transform<false>))), cannot_fail);
// To free a png struct, libpng gives the hook a copy of it.
COMPART_CALLBACK(png_added, malloc_hook, png_malloc_ptr, (uses(png))(value),                   returns(allocation(length_at(1))).fails_with(nullptr));
COMPART_CALLBACK(png_added, free_hook, png_free_ptr,   (uses(png).may_move())(deallocation), cannot_fail);

namespace compart::words::library_png {
inline constexpr auto row = computed(row_size), all_rows = computed(row_count);
inline constexpr auto resizes = uses(png).noting(rows_resized);
constexpr auto all_its_rows(detail::shape way) { return uses(info).streaming(way).pins_buffers_if(transforms_resize); }
inline constexpr auto image_error = fails_with(0).explained_by(set_image_error);
}

// Information
COMPART_WRAP(png, png_access_version_number, (),                                           cannot_fail);
COMPART_WRAP(png, png_get_copyright,         (opaque),                                     returns(constant(c_string)));
COMPART_WRAP(png, png_get_header_ver,        (opaque),                                     returns(constant(c_string)));
COMPART_WRAP(png, png_get_header_version,    (opaque),                                     returns(constant(c_string)));
COMPART_WRAP(png, png_get_libpng_ver,        (opaque),                                     returns(constant(c_string)));
COMPART_WRAP(png, png_sig_cmp,               (in(computed(signature_size)))(value)(value), fails_with(-1));
COMPART_WRAP(png, png_get_uint_32,           (in(fixed(4))), cannot_fail);
COMPART_WRAP(png, png_get_int_32,            (in(fixed(4))), cannot_fail);
COMPART_WRAP(png, png_get_uint_16,           (in(fixed(2))), cannot_fail);
COMPART_WRAP(png, png_get_uint_31,           (uses(png))(in(fixed(4))), fails_by_handler);
COMPART_WRAP(png, png_save_uint_32,          (out(fixed(4)).used(fixed(4)))(value), cannot_fail);
COMPART_WRAP(png, png_save_int_32,           (out(fixed(4)).used(fixed(4)))(value), cannot_fail);
COMPART_WRAP(png, png_save_uint_16,          (out(fixed(2)).used(fixed(2)))(value), cannot_fail);

// Handles. An info struct lives and is poisoned with the png struct that made it.
COMPART_WRAP(png, png_create_read_struct,   (c_string)(user_data.kept())(callback(on_error))(callback(on_warning)), returns(creates(png)).fails_with(nullptr));
COMPART_WRAP(png, png_create_write_struct,  (c_string)(user_data.kept())(callback(on_error))(callback(on_warning)), returns(creates(png)).fails_with(nullptr));
COMPART_WRAP(png, png_create_read_struct_2, (c_string)(user_data.kept())(callback(on_error))(callback(on_warning))(user_data.kept())(callback(malloc_hook))(callback(free_hook)), returns(creates(png)).fails_with(nullptr));
COMPART_WRAP(png, png_create_write_struct_2, (c_string)(user_data.kept())(callback(on_error))(callback(on_warning))(user_data.kept())(callback(malloc_hook))(callback(free_hook)), returns(creates(png)).fails_with(nullptr));
COMPART_WRAP(png, png_create_info_struct,   (uses(png)),                                       returns(creates(info).part_of(0)).fails_with(nullptr));
COMPART_WRAP(png, png_info_init_3,          (through(resets(info).may_move()))(value), fails_quietly);
COMPART_WRAP(png, png_destroy_info_struct,  (uses(png))(through(destroys(info))),              fails_quietly);
COMPART_WRAP(png, png_destroy_read_struct,  (through(destroys(png)))(through(destroys(info)))(through(destroys(info))), fails_quietly);
COMPART_WRAP(png, png_destroy_write_struct, (through(destroys(png)))(through(destroys(info))), fails_quietly);

// Errors
COMPART_WRAP(png, png_set_longjmp_fn,     (uses(png))(callback(jump))(value), returns(jump_buffer).even_if_poisoned());
COMPART_WRAP(png, png_set_error_fn,       (uses(png))(user_data.kept())(callback(on_error))(callback(on_warning)), fails_quietly);
COMPART_WRAP(png, png_get_error_ptr,      (uses(png)),                        returns(user_data).even_if_poisoned());
COMPART_WRAP(png, png_longjmp,            (uses(png))(value),                 fails_by_jump);
COMPART_WRAP(png, png_error,              (uses(png))(c_string),              fails_by_handler);
COMPART_WRAP(png, png_chunk_error,        (uses(png))(c_string),              fails_by_handler);
COMPART_WRAP(png, png_benign_error,       (uses(png))(c_string),              fails_by_handler);
COMPART_WRAP(png, png_chunk_benign_error, (uses(png))(c_string),              fails_by_handler);
COMPART_WRAP(png, png_warning,            (uses(png))(c_string),              fails_quietly);
COMPART_WRAP(png, png_chunk_warning,      (uses(png))(c_string),              fails_quietly);
COMPART_WRAP(png, png_set_benign_errors,  (uses(png))(value),                 fails_quietly);
COMPART_WRAP(png, png_set_crc_action,     (uses(png))(value)(value),          fails_quietly);

// Input and output
COMPART_WRAP(png, png_init_io,                 (uses(png))(file),                                 fails_quietly);
COMPART_WRAP(png, png_set_read_fn,             (uses(png))(user_data.kept().file_if(uses_stdio))(callback(reader)), fails_quietly);
COMPART_WRAP(png, png_set_write_fn,            (uses(png))(user_data.kept().file_if(uses_stdio))(callback(writer))(callback(flusher)), fails_quietly);
COMPART_WRAP(png, png_set_read_status_fn,      (uses(png))(callback(on_status)),                  fails_quietly);
COMPART_WRAP(png, png_set_write_status_fn,     (uses(png))(callback(on_status)),                  fails_quietly);
COMPART_WRAP(png, png_set_read_user_chunk_fn,  (uses(png))(user_data.kept())(callback(on_chunk)), fails_quietly);
COMPART_WRAP(png, png_set_progressive_read_fn, (uses(png))(user_data.kept())(callback(on_info))(callback(on_row))(callback(on_end)), fails_quietly);
COMPART_WRAP(png, png_get_io_ptr,              (uses(png)),                                       returns(user_data).even_if_poisoned());
COMPART_WRAP(png, png_get_user_chunk_ptr,      (uses(png)),                                       returns(user_data).even_if_poisoned());
COMPART_WRAP(png, png_get_progressive_ptr,     (uses(png)),                                       returns(user_data).even_if_poisoned());
COMPART_WRAP(png, png_get_io_state,            (uses(png)),                                       fails_with(0));
COMPART_WRAP(png, png_get_io_chunk_type,       (uses(png)),                                       fails_with(0));
COMPART_WRAP(png, png_get_current_row_number,  (uses(png)),                                       fails_with(0));
COMPART_WRAP(png, png_get_current_pass_number, (uses(png)),                                       fails_with(0));

// Reading
COMPART_WRAP(png, png_set_sig_bytes,           (uses(png))(value),                               fails_quietly);
COMPART_WRAP(png, png_read_info,               (uses(png).noting(header_read))(uses(info)),      fails_by_handler);
COMPART_WRAP(png, png_read_update_info,        (uses(png).noting(rows_settled))(uses(info)),     fails_by_handler);
COMPART_WRAP(png, png_start_read_image,        (uses(png)),                                      fails_by_handler);
COMPART_WRAP(png, png_read_row,                (uses(png))(inout(row))(inout(row)),              fails_by_handler);
COMPART_WRAP(png, png_read_rows,               (uses(png))(array_of(inout(row), length_at(3)))(array_of(inout(row), length_at(3)))(value), fails_by_handler);
COMPART_WRAP(png, png_read_image,              (uses(png))(array_of(inout(row), all_rows)),      fails_by_handler);
COMPART_WRAP(png, png_read_end,                (uses(png))(uses(info)),                          fails_by_handler);
COMPART_WRAP(png, png_read_png,                (uses(png))(all_its_rows(inout).may_free())(value)(opaque), fails_by_handler);
COMPART_WRAP(png, png_process_data,            (uses(png))(uses(info))(in(length_at(3)))(value), fails_by_handler);
COMPART_WRAP(png, png_process_data_pause,      (uses(png))(value),                               fails_by_handler);
COMPART_WRAP(png, png_process_data_skip,       (uses(png)),                                      fails_by_handler);
COMPART_WRAP(png, png_progressive_combine_row, (uses(png))(inout(row))(opaque),                  fails_by_handler);
COMPART_WRAP(png, png_reset_zstream,           (uses(png)), fails_with(Z_STREAM_ERROR));

// Writing
COMPART_WRAP(png, png_write_sig,              (uses(png)),                                         fails_by_handler);
COMPART_WRAP(png, png_write_flush,            (uses(png)),                                         fails_by_handler);
COMPART_WRAP(png, png_write_chunk_end,        (uses(png)),                                         fails_by_handler);
COMPART_WRAP(png, png_write_info_before_PLTE, (uses(png).noting(header_written))(uses(info)),      fails_by_handler);
COMPART_WRAP(png, png_write_end,              (uses(png))(uses(info)),                             fails_by_handler);
COMPART_WRAP(png, png_write_info,             (uses(png).noting(header_written))(uses(info)),      fails_by_handler);
COMPART_WRAP(png, png_write_row,              (uses(png))(in(row)),                                fails_by_handler);
COMPART_WRAP(png, png_write_rows,             (uses(png))(array_of(in(row), length_at(2)))(value), fails_by_handler);
COMPART_WRAP(png, png_write_image,            (uses(png))(array_of(in(row), all_rows)),            fails_by_handler);
COMPART_WRAP(png, png_write_png,              (uses(png))(all_its_rows(in))(value)(opaque), fails_by_handler);
COMPART_WRAP(png, png_write_chunk,            (uses(png))(in(fixed(4)))(in(length_at(3)))(value),  fails_by_handler);
COMPART_WRAP(png, png_write_chunk_start,      (uses(png))(in(fixed(4)))(value),                    fails_by_handler);
COMPART_WRAP(png, png_write_chunk_data,       (uses(png))(in(length_at(2)))(value),                fails_by_handler);

// Options and limits
COMPART_WRAP(png, png_set_flush,                   (uses(png))(value),        fails_quietly);
COMPART_WRAP(png, png_set_compression_buffer_size, (uses(png))(value),        fails_quietly);
COMPART_WRAP(png, png_set_compression_level,       (uses(png))(value),        fails_quietly);
COMPART_WRAP(png, png_set_compression_mem_level,   (uses(png))(value),        fails_quietly);
COMPART_WRAP(png, png_set_compression_strategy,    (uses(png))(value),        fails_quietly);
COMPART_WRAP(png, png_set_compression_window_bits, (uses(png))(value),        fails_quietly);
COMPART_WRAP(png, png_set_compression_method,      (uses(png))(value),        fails_quietly);
COMPART_WRAP(png, png_set_text_compression_level,  (uses(png))(value),        fails_quietly);
COMPART_WRAP(png, png_set_text_compression_mem_level, (uses(png))(value), fails_quietly);
COMPART_WRAP(png, png_set_text_compression_strategy, (uses(png))(value), fails_quietly);
COMPART_WRAP(png, png_set_text_compression_window_bits, (uses(png))(value), fails_quietly);
COMPART_WRAP(png, png_set_text_compression_method, (uses(png))(value), fails_quietly);
COMPART_WRAP(png, png_set_chunk_cache_max,         (uses(png))(value),        fails_quietly);
COMPART_WRAP(png, png_set_chunk_malloc_max,        (uses(png))(value),        fails_quietly);
COMPART_WRAP(png, png_set_check_for_invalid_index, (uses(png))(value),        fails_quietly);
COMPART_WRAP(png, png_set_filter,                  (uses(png))(value)(value), fails_quietly);
COMPART_WRAP(png, png_set_user_limits,             (uses(png))(value)(value), fails_quietly);
COMPART_WRAP(png, png_set_option,                  (uses(png))(value)(value), fails_with(PNG_OPTION_INVALID));
COMPART_WRAP(png, png_set_keep_unknown_chunks,     (uses(png))(value)(in(computed(chunk_list_size)))(value), fails_quietly);
COMPART_WRAP(png, png_handle_as_unknown,           (uses(png))(in(fixed(4))), fails_with(PNG_HANDLE_CHUNK_AS_DEFAULT));
COMPART_WRAP(png, png_permit_mng_features,         (uses(png))(value),        fails_with(0));
COMPART_WRAP(png, png_get_compression_buffer_size, (uses(png)),               fails_with(0));
COMPART_WRAP(png, png_get_user_width_max,          (uses(png)),               fails_with(0));
COMPART_WRAP(png, png_get_user_height_max,         (uses(png)),               fails_with(0));
COMPART_WRAP(png, png_get_chunk_cache_max,         (uses(png)),               fails_with(0));
COMPART_WRAP(png, png_get_chunk_malloc_max,        (uses(png)),               fails_with(0));
// libpng has ignored these since 1.6.18.
COMPART_WRAP(png, png_set_filter_heuristics,       (uses(png))(value)(value)(opaque)(opaque), fails_quietly);
COMPART_WRAP(png, png_set_filter_heuristics_fixed, (uses(png))(value)(value)(opaque)(opaque), fails_quietly);

// Transformations that keep the size of a row
COMPART_WRAP(png, png_set_bgr,                (uses(png)),               fails_quietly);
COMPART_WRAP(png, png_set_swap,               (uses(png)),               fails_quietly);
COMPART_WRAP(png, png_set_swap_alpha,         (uses(png)),               fails_quietly);
COMPART_WRAP(png, png_set_invert_alpha,       (uses(png)),               fails_quietly);
COMPART_WRAP(png, png_set_invert_mono,        (uses(png)),               fails_quietly);
COMPART_WRAP(png, png_set_packswap,           (uses(png)),               fails_quietly);
COMPART_WRAP(png, png_set_shift,              (uses(png))(in(color_8)),  fails_quietly);
COMPART_WRAP(png, png_set_gamma,              (uses(png))(value)(value), fails_quietly);
COMPART_WRAP(png, png_set_gamma_fixed,        (uses(png))(value)(value), fails_quietly);
COMPART_WRAP(png, png_set_interlace_handling, (uses(png)),               fails_with(1));

// Transformations that may change it
COMPART_WRAP(png, png_set_expand,                 (resizes),                                     fails_quietly);
COMPART_WRAP(png, png_set_expand_16,              (resizes),                                     fails_quietly);
COMPART_WRAP(png, png_set_expand_gray_1_2_4_to_8, (resizes),                                     fails_quietly);
COMPART_WRAP(png, png_set_palette_to_rgb,         (resizes),                                     fails_quietly);
COMPART_WRAP(png, png_set_tRNS_to_alpha,          (resizes),                                     fails_quietly);
COMPART_WRAP(png, png_set_gray_to_rgb,            (resizes),                                     fails_quietly);
COMPART_WRAP(png, png_set_strip_alpha,            (resizes),                                     fails_quietly);
COMPART_WRAP(png, png_set_strip_16,               (resizes),                                     fails_quietly);
COMPART_WRAP(png, png_set_scale_16,               (resizes),                                     fails_quietly);
COMPART_WRAP(png, png_set_alpha_mode,             (resizes)(value)(value),                       fails_quietly);
COMPART_WRAP(png, png_set_alpha_mode_fixed,       (resizes)(value)(value),                       fails_quietly);
COMPART_WRAP(png, png_set_rgb_to_gray,            (resizes)(value)(value)(value),                fails_quietly);
COMPART_WRAP(png, png_set_rgb_to_gray_fixed,      (resizes)(value)(value)(value),                fails_quietly);
COMPART_WRAP(png, png_set_background,             (resizes)(in(color_16))(value)(value)(value),  fails_quietly);
COMPART_WRAP(png, png_set_background_fixed,       (resizes)(in(color_16))(value)(value)(value),  fails_quietly);
COMPART_WRAP(png, png_set_quantize,               (resizes)(inout(length_at(2)).of(color).in_place())(value)(value)(in(length_at(2)))(value), fails_quietly);
COMPART_WRAP(png, png_set_packing,                (uses(png).noting(rows_unpacked)),             fails_quietly);
COMPART_WRAP(png, png_set_filler,                 (uses(png).noting(rows_filled))(value)(value), fails_quietly);
COMPART_WRAP(png, png_set_add_alpha,              (uses(png).noting(rows_filled))(value)(value), fails_quietly);
COMPART_WRAP(png, png_get_rgb_to_gray_status,     (uses(png)),                                   fails_with(0));
COMPART_WRAP(png, png_build_grayscale_palette,    (value)(inout(computed(gray_levels)).of(color)), cannot_fail);
COMPART_WRAP(png, png_set_read_user_transform_fn, (uses(png))(callback(on_row_read)), fails_quietly);
COMPART_WRAP(png, png_set_write_user_transform_fn, (uses(png))(callback(on_row_written)), fails_quietly);
COMPART_WRAP(png, png_set_user_transform_info,    (uses(png).noting(transform_announced))(user_data.kept())(value)(value), fails_quietly);
COMPART_WRAP(png, png_get_user_transform_ptr,     (uses(png)), returns(user_data).even_if_poisoned());

// The header
COMPART_WRAP(png, png_get_IHDR,               (uses(png))(uses(info))(inout)(inout)(inout)(inout)(inout)(inout)(inout), fails_by_handler);
COMPART_WRAP(png, png_set_IHDR,               (uses(png))(uses(info))(value)(value)(value)(value)(value)(value)(value), fails_by_handler);
COMPART_WRAP(png, png_get_image_width,        (uses(png))(uses(info)),        fails_with(0));
COMPART_WRAP(png, png_get_image_height,       (uses(png))(uses(info)),        fails_with(0));
COMPART_WRAP(png, png_get_rowbytes,           (uses(png))(uses(info)),        fails_with(0));
COMPART_WRAP(png, png_get_channels,           (uses(png))(uses(info)),        fails_with(0));
COMPART_WRAP(png, png_get_bit_depth,          (uses(png))(uses(info)),        fails_with(0));
COMPART_WRAP(png, png_get_color_type,         (uses(png))(uses(info)),        fails_with(0));
COMPART_WRAP(png, png_get_filter_type,        (uses(png))(uses(info)),        fails_with(0));
COMPART_WRAP(png, png_get_interlace_type,     (uses(png))(uses(info)),        fails_with(0));
COMPART_WRAP(png, png_get_compression_type,   (uses(png))(uses(info)),        fails_with(0));
COMPART_WRAP(png, png_get_pixels_per_meter,   (uses(png))(uses(info)),        fails_with(0));
COMPART_WRAP(png, png_get_x_pixels_per_meter, (uses(png))(uses(info)),        fails_with(0));
COMPART_WRAP(png, png_get_y_pixels_per_meter, (uses(png))(uses(info)),        fails_with(0));
COMPART_WRAP(png, png_get_pixels_per_inch,    (uses(png))(uses(info)),        fails_with(0));
COMPART_WRAP(png, png_get_x_pixels_per_inch,  (uses(png))(uses(info)),        fails_with(0));
COMPART_WRAP(png, png_get_y_pixels_per_inch,  (uses(png))(uses(info)),        fails_with(0));
COMPART_WRAP(png, png_get_x_offset_pixels,    (uses(png))(uses(info)),        fails_with(0));
COMPART_WRAP(png, png_get_y_offset_pixels,    (uses(png))(uses(info)),        fails_with(0));
COMPART_WRAP(png, png_get_x_offset_microns,   (uses(png))(uses(info)), fails_with(0));
COMPART_WRAP(png, png_get_y_offset_microns,   (uses(png))(uses(info)), fails_with(0));
COMPART_WRAP(png, png_get_x_offset_inches,    (uses(png))(uses(info)), fails_with(0));
COMPART_WRAP(png, png_get_y_offset_inches,    (uses(png))(uses(info)), fails_with(0));
COMPART_WRAP(png, png_get_x_offset_inches_fixed, (uses(png))(uses(info)), fails_with(0));
COMPART_WRAP(png, png_get_y_offset_inches_fixed, (uses(png))(uses(info)), fails_with(0));
COMPART_WRAP(png, png_get_pixel_aspect_ratio, (uses(png))(uses(info)), fails_with(0));
COMPART_WRAP(png, png_get_pixel_aspect_ratio_fixed, (uses(png))(uses(info)), fails_with(0));
COMPART_WRAP(png, png_get_palette_max,        (uses(png))(uses(info)),        fails_with(0));
COMPART_WRAP(png, png_get_valid,              (uses(png))(uses(info))(value), fails_with(0));
COMPART_WRAP(png, png_set_invalid,            (uses(png))(uses(info))(value), fails_quietly);
COMPART_WRAP(png, png_get_signature,          (uses(png))(uses(info)),        returns(borrowed(in(fixed(8)))).fails_with(nullptr));
COMPART_WRAP(png, png_get_rows,               (uses(png))(uses(info)),        returns(borrowed(array_of(inout(computed(row_size_in_info)).transferable(), computed(row_count_in_info)))).fails_by_handler());
COMPART_WRAP(png, png_set_rows,               (uses(png))(uses(info).may_free())(array_of(inout(computed(row_size_in_info)).in_place(), computed(row_count_in_info))), fails_quietly);

// Other chunks
COMPART_WRAP(png, png_get_PLTE,                   (uses(png))(uses(info))(yields(borrowed(in(fixed(PNG_MAX_PALETTE_LENGTH)).of(color).transferable())))(inout), fails_with(0));
COMPART_WRAP(png, png_set_PLTE,                   (uses(png))(uses(info))(in(length_at(3)).of(color))(value), fails_quietly);
COMPART_WRAP(png, png_get_tRNS,                   (uses(png))(uses(info))(yields(borrowed(in(computed(transparent_count)).transferable())))(inout)(yields(borrowed(in(color_16)))), fails_with(0));
COMPART_WRAP(png, png_set_tRNS,                   (uses(png))(uses(info))(in(length_at(3)))(value)(in(color_16)), fails_quietly);
COMPART_WRAP(png, png_get_bKGD,                   (uses(png))(uses(info))(yields(borrowed(in(color_16)))), fails_with(0));
COMPART_WRAP(png, png_set_bKGD,                   (uses(png))(uses(info))(in(color_16)),            fails_quietly);
COMPART_WRAP(png, png_get_sBIT,                   (uses(png))(uses(info))(yields(borrowed(in(color_8)))), fails_with(0));
COMPART_WRAP(png, png_set_sBIT,                   (uses(png))(uses(info))(in(color_8)),             fails_quietly);
COMPART_WRAP(png, png_get_tIME,                   (uses(png))(uses(info))(yields(borrowed(in(moment)))), fails_with(0));
COMPART_WRAP(png, png_set_tIME,                   (uses(png))(uses(info))(in(moment)),              fails_quietly);
COMPART_WRAP(png, png_get_gAMA,                   (uses(png))(uses(info))(inout),                   fails_with(0));
COMPART_WRAP(png, png_get_gAMA_fixed,             (uses(png))(uses(info))(inout),                   fails_with(0));
COMPART_WRAP(png, png_get_sRGB,                   (uses(png))(uses(info))(inout),                   fails_with(0));
COMPART_WRAP(png, png_set_gAMA,                   (uses(png))(uses(info))(value),                   fails_quietly);
COMPART_WRAP(png, png_set_gAMA_fixed,             (uses(png))(uses(info))(value),                   fails_quietly);
COMPART_WRAP(png, png_set_sRGB,                   (uses(png))(uses(info))(value),                   fails_quietly);
COMPART_WRAP(png, png_set_sRGB_gAMA_and_cHRM,     (uses(png))(uses(info))(value),                   fails_quietly);
COMPART_WRAP(png, png_get_cHRM,                   (uses(png))(uses(info))(inout)(inout)(inout)(inout)(inout)(inout)(inout)(inout), fails_with(0));
COMPART_WRAP(png, png_get_cHRM_fixed,             (uses(png))(uses(info))(inout)(inout)(inout)(inout)(inout)(inout)(inout)(inout), fails_with(0));
COMPART_WRAP(png, png_set_cHRM,                   (uses(png))(uses(info))(value)(value)(value)(value)(value)(value)(value)(value), fails_quietly);
COMPART_WRAP(png, png_set_cHRM_fixed,             (uses(png))(uses(info))(value)(value)(value)(value)(value)(value)(value)(value), fails_quietly);
COMPART_WRAP(png, png_get_cHRM_XYZ,               (uses(png))(uses(info))(inout)(inout)(inout)(inout)(inout)(inout)(inout)(inout)(inout), fails_with(0));
COMPART_WRAP(png, png_get_cHRM_XYZ_fixed,         (uses(png))(uses(info))(inout)(inout)(inout)(inout)(inout)(inout)(inout)(inout)(inout), fails_with(0));
COMPART_WRAP(png, png_set_cHRM_XYZ,               (uses(png))(uses(info))(value)(value)(value)(value)(value)(value)(value)(value)(value), fails_quietly);
COMPART_WRAP(png, png_set_cHRM_XYZ_fixed,         (uses(png))(uses(info))(value)(value)(value)(value)(value)(value)(value)(value)(value), fails_quietly);
COMPART_WRAP(png, png_get_pHYs,                   (uses(png))(uses(info))(inout)(inout)(inout),     fails_with(0));
COMPART_WRAP(png, png_get_pHYs_dpi,               (uses(png))(uses(info))(inout)(inout)(inout),     fails_with(0));
COMPART_WRAP(png, png_get_oFFs,                   (uses(png))(uses(info))(inout)(inout)(inout),     fails_with(0));
COMPART_WRAP(png, png_set_pHYs,                   (uses(png))(uses(info))(value)(value)(value),     fails_quietly);
COMPART_WRAP(png, png_set_oFFs,                   (uses(png))(uses(info))(value)(value)(value),     fails_quietly);
COMPART_WRAP(png, png_get_iCCP,                   (uses(png))(uses(info))(yields(borrowed(c_string.transferable())))(inout)(yields(borrowed(in(length_at(5)).transferable())))(inout), fails_with(0));
COMPART_WRAP(png, png_set_iCCP,                   (uses(png))(uses(info))(c_string)(value)(in(length_at(5)))(value), fails_quietly);
COMPART_WRAP(png, png_get_eXIf_1,                 (uses(png))(uses(info))(inout)(yields(borrowed(in(length_at(2)).transferable()))), fails_with(0));
COMPART_WRAP(png, png_set_eXIf_1,                 (uses(png))(uses(info))(value)(in(length_at(2))), fails_quietly);
// These two only warn that they do not work.
COMPART_WRAP(png, png_get_eXIf,                   (uses(png))(uses(info))(opaque), fails_with(0));
COMPART_WRAP(png, png_set_eXIf,                   (uses(png))(uses(info))(opaque), fails_quietly);
COMPART_WRAP(png, png_get_hIST,                   (uses(png))(uses(info))(yields(borrowed(in(computed(histogram_size)).transferable()))), fails_with(0));
COMPART_WRAP(png, png_set_hIST,                   (uses(png))(uses(info))(in(computed(palette_size))), fails_quietly);
COMPART_WRAP(png, png_get_pCAL,                   (uses(png))(uses(info))(yields(borrowed(c_string.transferable())))(inout)(inout)(inout)(inout)(yields(borrowed(c_string.transferable())))(yields(borrowed(in(computed(calibration_size)).of(calibration).transferable()))), fails_with(0));
COMPART_WRAP(png, png_set_pCAL,                   (uses(png))(uses(info))(c_string)(value)(value)(value)(value)(c_string)(array_of(c_string, computed(calibration_count))), fails_quietly);
COMPART_WRAP(png, png_get_sCAL,                   (uses(png))(uses(info))(inout)(inout)(inout), fails_with(0));
COMPART_WRAP(png, png_get_sCAL_fixed,             (uses(png))(uses(info))(inout)(inout)(inout), fails_by_handler);
COMPART_WRAP(png, png_get_sCAL_s,                 (uses(png))(uses(info))(inout)(yields(borrowed(c_string.transferable())))(yields(borrowed(c_string.transferable()))), fails_with(0));
COMPART_WRAP(png, png_set_sCAL,                   (uses(png))(uses(info))(value)(value)(value), fails_quietly);
COMPART_WRAP(png, png_set_sCAL_fixed,             (uses(png))(uses(info))(value)(value)(value), fails_quietly);
COMPART_WRAP(png, png_set_sCAL_s,                 (uses(png))(uses(info))(value)(c_string)(c_string), fails_quietly);
COMPART_WRAP(png, png_get_sPLT,                   (uses(png))(uses(info))(yields(borrowed(in(result).of(swatches).transferable()))), fails_with(0));
COMPART_WRAP(png, png_set_sPLT,                   (uses(png))(uses(info))(in(length_at(3)).of(swatches))(value), fails_quietly);
COMPART_WRAP(png, png_get_text,                   (uses(png))(uses(info))(yields(borrowed(in(result).of(text).transferable())))(inout), fails_with(0));
COMPART_WRAP(png, png_set_text,                   (uses(png))(uses(info))(in(length_at(3)).of(text))(value), fails_quietly);
COMPART_WRAP(png, png_get_unknown_chunks,         (uses(png))(uses(info))(yields(borrowed(in(result).of(chunk).transferable()))), fails_with(0));
COMPART_WRAP(png, png_set_unknown_chunks,         (uses(png))(uses(info))(in(length_at(3)).of(chunk))(value), fails_quietly);
COMPART_WRAP(png, png_set_unknown_chunk_location, (uses(png))(uses(info))(value)(value),            fails_quietly);
COMPART_WRAP(png, png_convert_from_time_t,        (out(moment))(value),                             cannot_fail);
COMPART_WRAP(png, png_convert_from_struct_tm,     (out(moment))(in(calendar)), cannot_fail);
COMPART_WRAP(png, png_convert_to_rfc1123,         (uses(png))(in(moment)), returns(borrowed(c_string)).fails_with(nullptr));
COMPART_WRAP(png, png_convert_to_rfc1123_buffer,  (out(fixed(date_size)).used(computed(date_written)).text())(in(moment)), fails_with(0));
#if defined(PNG_cICP_SUPPORTED) || defined(COMPART_DETAIL_PRELOAD)
COMPART_WRAP(png, png_get_cICP,                   (uses(png))(uses(info))(inout(fixed(1)))(inout(fixed(1)))(inout(fixed(1)))(inout(fixed(1))), fails_with(0));
COMPART_WRAP(png, png_set_cICP,                   (uses(png))(uses(info))(value)(value)(value)(value), fails_quietly);
#endif
#if (defined(PNG_cLLI_SUPPORTED) && defined(PNG_mDCV_SUPPORTED)) || defined(COMPART_DETAIL_PRELOAD)
COMPART_WRAP(png, png_get_cLLI,                   (uses(png))(uses(info))(inout)(inout), fails_with(0));
COMPART_WRAP(png, png_get_cLLI_fixed,             (uses(png))(uses(info))(inout)(inout), fails_with(0));
COMPART_WRAP(png, png_set_cLLI,                   (uses(png))(uses(info))(value)(value), fails_quietly);
COMPART_WRAP(png, png_set_cLLI_fixed,             (uses(png))(uses(info))(value)(value), fails_quietly);
COMPART_WRAP(png, png_get_mDCV,                   (uses(png))(uses(info))(inout)(inout)(inout)(inout)(inout)(inout)(inout)(inout)(inout)(inout), fails_with(0));
COMPART_WRAP(png, png_get_mDCV_fixed,             (uses(png))(uses(info))(inout)(inout)(inout)(inout)(inout)(inout)(inout)(inout)(inout)(inout), fails_with(0));
COMPART_WRAP(png, png_set_mDCV,                   (uses(png))(uses(info))(value)(value)(value)(value)(value)(value)(value)(value)(value)(value), fails_quietly);
COMPART_WRAP(png, png_set_mDCV_fixed,             (uses(png))(uses(info))(value)(value)(value)(value)(value)(value)(value)(value)(value)(value), fails_quietly);
#endif

// Memory. Programs give what png_malloc returns to free as well as to png_free.
COMPART_WRAP(png, png_malloc,      (uses(png))(value),                    returns(owned(out(length_at(1)).uninitialised())).fails_by_handler());
COMPART_WRAP(png, png_calloc,      (uses(png))(value),                    returns(owned(in(length_at(1)))).fails_by_handler());
COMPART_WRAP(png, png_malloc_warn, (uses(png))(value),                    returns(owned(out(length_at(1)).uninitialised())).fails_with(nullptr));
COMPART_WRAP(png, png_free,        (uses(png))(deallocation),                   fails_quietly);
COMPART_WRAP(png, png_free_data,   (uses(png))(uses(info).may_free_if(frees_rows))(value)(value), fails_quietly);
COMPART_WRAP(png, png_data_freer,  (uses(png))(uses(info).hands_over_if(who_frees))(value)(value), fails_quietly);
COMPART_WRAP(png, png_malloc_default, (uses(png))(value), returns(owned(out(length_at(1)).uninitialised())).fails_by_handler());
COMPART_WRAP(png, png_free_default, (uses(png))(deallocation.without_hook()), fails_quietly);
COMPART_WRAP(png, png_set_mem_fn,  (uses(png))(user_data.kept())(callback(malloc_hook))(callback(free_hook)), fails_quietly);
COMPART_WRAP(png, png_get_mem_ptr, (uses(png)), returns(user_data).even_if_poisoned());

// The simplified interface
COMPART_WRAP(png, png_image_begin_read_from_file,   (creates(image))(path.for_reading()),                           image_error);
COMPART_WRAP(png, png_image_begin_read_from_stdio,  (creates(image))(file),                           image_error);
COMPART_WRAP(png, png_image_begin_read_from_memory, (creates(image))(in(length_at(2)).kept())(value), image_error);
COMPART_WRAP(png, png_image_finish_read,            (destroys(image))(in(color))(inout(computed(pixels_size<3>)))(value)(inout(computed(colormap_size))), image_error);
COMPART_WRAP(png, png_image_free,                   (destroys(image)),                                fails_quietly);
COMPART_WRAP(png, png_image_write_to_file,          (inout(image))(path)(value)(in(computed(pixels_size<4>)))(value)(in(computed(colormap_size))), image_error);
COMPART_WRAP(png, png_image_write_to_stdio,         (inout(image))(file)(value)(in(computed(pixels_size<4>)))(value)(in(computed(colormap_size))), image_error);
COMPART_WRAP(png, png_image_write_to_memory,        (inout(image))(out(length_at(2)).used(computed(encoded_size)))(inout)(value)(in(computed(pixels_size<5>)))(value)(in(computed(colormap_size))), image_error);
// clang-format on

#define COMPART_DETAIL_HAS_PNG
#endif
