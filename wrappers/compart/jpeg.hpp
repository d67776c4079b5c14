#pragma once

// All of libjpeg-turbo's <jpeglib.h>, behind the gate.

#include <stdio.h>  // which jpeglib.h needs first

#include <jpeglib.h>

#include <jerror.h>

#include <compart/synced.hpp>

#ifdef COMPART_DETAIL_PLAIN
// Calls go straight to the library.
#elif (JPEG_LIB_VERSION != 62 && JPEG_LIB_VERSION != 80) || !defined(LIBJPEG_TURBO_VERSION)
#error "compart needs libjpeg-turbo, built as libjpeg.so.62 or libjpeg.so.8"
#else
#include <compart/jpeg/lengths.hpp>
#include <compart/jpeg/managers.hpp>

// The header declares these only for the library itself, but jpegtran calls them.
extern "C" {
long jdiv_round_up(long, long);
long jround_up(long, long);
void jcopy_block_row(JBLOCKROW, JBLOCKROW, JDIMENSION);
}

// clang-format off
COMPART_LIBRARY(jpeg, COMPART_DETAIL_JPEG_SONAME, keeps_own_heap);

namespace compart::words::library_jpeg {
using namespace detail::jpeg;
// A callback's description needs the handle's, which needs the callback's. These have only the start of it.
inline constexpr detail::record any_codec{"jpeg_common_struct", sizeof(jpeg_common_struct), false, {}, {}};
inline constexpr detail::record a_compressor{"jpeg_compress_struct", sizeof(jpeg_compress_struct), false, {}, {}};
inline constexpr detail::record a_decompressor{"jpeg_decompress_struct", sizeof(jpeg_decompress_struct), false, {}, {}};
inline constexpr auto raises = fails_by_handler.explained_by(explain<>);
constexpr detail::outcome gives(detail::shape what) { return returns(what).fails_by_handler().explained_by(explain<>); }
// A call that may fail uses the error manager. One that moves data uses the others too.
constexpr detail::shape sets_up(const detail::record& type) { return synced(uses(type)).streaming(in); }
constexpr detail::shape works(const detail::record& type) { return synced(uses(type)).streaming(inout); }
inline constexpr auto chosen = value.fixed_unless(reads_header), framed = value.fixed_unless(reads_markers);
inline constexpr auto measured = value.fixed_unless(measures_output), laid_out = value.fixed_unless(lays_out_components);
inline constexpr auto given = value.fixed_unless(copies_parameters);
}

COMPART_CALLBACK(jpeg, error_hook,   decltype(jpeg_error_mgr::error_exit),     (synced(uses(any_codec))),        handles_errors);
COMPART_CALLBACK(jpeg, message_hook, decltype(jpeg_error_mgr::emit_message),   (synced(uses(any_codec)))(value), cannot_fail);
COMPART_CALLBACK(jpeg, plain_hook,   decltype(jpeg_error_mgr::output_message), (synced(uses(any_codec))),        cannot_fail);
COMPART_CALLBACK(jpeg, format_hook,  decltype(jpeg_error_mgr::format_message), (synced(uses(any_codec)))(out(fixed(JMSG_LENGTH_MAX))), cannot_fail);
COMPART_STRUCT(jpeg, errors, jpeg_error_mgr,
  (error_exit, callback(error_hook)) (emit_message, callback(message_hook)) (output_message, callback(plain_hook))
  (format_message, callback(format_hook)) (reset_error_mgr, callback(plain_hook))
  (msg_parm, value) (jpeg_message_table, user_data) (addon_message_table, user_data)
  (last_jpeg_message, value.fixed()) (first_addon_message, value.fixed()) (last_addon_message, value.fixed()));
COMPART_STRUCT(jpeg, monitor, jpeg_progress_mgr, (progress_monitor, callback(plain_hook)));

COMPART_CALLBACK(jpeg, source_hook, decltype(jpeg_source_mgr::init_source),       (synced(uses(a_decompressor))),               cannot_fail);
COMPART_CALLBACK(jpeg, fill_hook,   decltype(jpeg_source_mgr::fill_input_buffer), (synced(uses(a_decompressor)).streaming(in)), cannot_fail);
COMPART_CALLBACK(jpeg, skip_hook,   decltype(jpeg_source_mgr::skip_input_data),   (synced(uses(a_decompressor)))(value),        cannot_fail);
COMPART_CALLBACK(jpeg, resync_hook, decltype(jpeg_source_mgr::resync_to_restart), (synced(uses(a_decompressor)))(value),        cannot_fail);
COMPART_CALLBACK(jpeg, marker_hook, jpeg_marker_parser_method,                    (synced(uses(a_decompressor))),               cannot_fail);
COMPART_STRUCT(jpeg, source, jpeg_source_mgr,
  (next_input_byte, in(length_at(bytes_in_buffer)).advancing()) (bytes_in_buffer, value)
  (init_source, callback(source_hook)) (fill_input_buffer, callback(fill_hook)) (skip_input_data, callback(skip_hook))
  (resync_to_restart, callback(resync_hook)) (term_source, callback(source_hook)));

COMPART_CALLBACK(jpeg, destination_hook, decltype(jpeg_destination_mgr::init_destination),    (synced(uses(a_compressor))),                cannot_fail);
COMPART_CALLBACK(jpeg, drain_hook,       decltype(jpeg_destination_mgr::empty_output_buffer), (synced(uses(a_compressor)).streaming(out)), cannot_fail);
COMPART_STRUCT(jpeg, destination, jpeg_destination_mgr,
  (next_output_byte, out(length_at(free_in_buffer)).advancing()) (free_in_buffer, value)
  (init_destination, callback(destination_hook)) (empty_output_buffer, callback(drain_hook)) (term_destination, callback(destination_hook)));

COMPART_CALLBACK(jpeg, allocates,         decltype(jpeg_memory_mgr::alloc_small),  (sets_up(any_codec))(value)(value),
                 gives(borrowed(allocation(length_at(2))).until_reset_if(is_for_image)));
COMPART_CALLBACK(jpeg, allocates_samples, decltype(jpeg_memory_mgr::alloc_sarray), (sets_up(any_codec))(value)(value)(value),
                 gives(borrowed(array_of(allocation(length_at(2)), length_at(3))).until_reset_if(is_for_image)));
COMPART_CALLBACK(jpeg, allocates_blocks,  decltype(jpeg_memory_mgr::alloc_barray), (sets_up(any_codec))(value)(value)(value),
                 gives(borrowed(array_of(allocation(length_at(2)), length_at(3))).until_reset_if(is_for_image)));
COMPART_CALLBACK(jpeg, requests_samples,  decltype(jpeg_memory_mgr::request_virt_sarray), (sets_up(any_codec).noting(note_request))(value)(value)(value)(value)(value), gives(opaque));
COMPART_CALLBACK(jpeg, requests_blocks,   decltype(jpeg_memory_mgr::request_virt_barray), (sets_up(any_codec).noting(note_request))(value)(value)(value)(value)(value), gives(opaque));
COMPART_CALLBACK(jpeg, realizes,          decltype(jpeg_memory_mgr::realize_virt_arrays), (sets_up(any_codec)), raises);
// The library reads no samples that the application has put in such an array.
COMPART_CALLBACK(jpeg, accesses_samples,  decltype(jpeg_memory_mgr::access_virt_sarray), (sets_up(any_codec))(opaque)(value)(value)(value),
                 gives(synced(array_of(inout(computed(array_width)), length_at(3))).until_reset()));
COMPART_CALLBACK(jpeg, accesses_blocks,   decltype(jpeg_memory_mgr::access_virt_barray), (sets_up(any_codec))(opaque)(value)(value)(value),
                 gives(synced(array_of(inout(computed(array_width)), length_at(3))).until_reset().kept()));
COMPART_CALLBACK(jpeg, frees_pool,        decltype(jpeg_memory_mgr::free_pool),     (synced(resets(any_codec)).streaming(in))(value), raises);
COMPART_CALLBACK(jpeg, frees_all,         decltype(jpeg_memory_mgr::self_destruct), (synced(destroys(any_codec))), fails_quietly);
COMPART_STRUCT(jpeg, memory, jpeg_memory_mgr,
  (alloc_small, method(allocates)) (alloc_large, method(allocates)) (alloc_sarray, method(allocates_samples)) (alloc_barray, method(allocates_blocks))
  (request_virt_sarray, method(requests_samples)) (request_virt_barray, method(requests_blocks)) (realize_virt_arrays, method(realizes))
  (access_virt_sarray, method(accesses_samples)) (access_virt_barray, method(accesses_blocks)) (free_pool, method(frees_pool)) (self_destruct, method(frees_all)));

COMPART_STRUCT(jpeg, quantisation, JQUANT_TBL, (sent_table, value));
COMPART_STRUCT(jpeg, huffman, JHUFF_TBL, (sent_table, value));
COMPART_STRUCT(jpeg, scan, jpeg_scan_info, (comps_in_scan, value));
#define COMPART_DETAIL_SAMPLING \
  (h_samp_factor, laid_out) (v_samp_factor, laid_out) (COMPART_DETAIL_JPEG_BLOCK_SIZE, value.fixed_unless(scales_blocks))
// Only a decompressor that has read its header has set quant_table.
COMPART_STRUCT(jpeg, early_component, jpeg_component_info, COMPART_DETAIL_SAMPLING (quant_table, opaque) (dct_table, opaque));
COMPART_STRUCT(jpeg, component, jpeg_component_info, COMPART_DETAIL_SAMPLING (quant_table, synced(inout(quantisation))) (dct_table, opaque));
#undef COMPART_DETAIL_SAMPLING
COMPART_STRUCT(jpeg, saved_marker, jpeg_marker_struct,
  (next, synced(inout.of_own_type()).until_reset()) (data_length, value) (data, synced(in(length_at(data_length))).until_reset()));

#define COMPART_DETAIL_COMMON_FIELDS                                                                                   \
  (err, synced(inout(errors)).kept().streaming(in)) (mem, synced(borrowed(inout(memory))))                             \
  (progress, synced(inout(monitor)).streaming(out)) (client_data, user_data.kept()) (global_state, value)
#define COMPART_DETAIL_FOUR(member, ...) \
  ((member##0, member[0]), __VA_ARGS__) ((member##1, member[1]), __VA_ARGS__) ((member##2, member[2]), __VA_ARGS__) ((member##3, member[3]), __VA_ARGS__)
#if JPEG_LIB_VERSION == 80
#define COMPART_DETAIL_ORDER_FIELD (natural_order, opaque)
#else
#define COMPART_DETAIL_ORDER_FIELD
#endif
#define COMPART_DETAIL_TABLE_FIELDS COMPART_DETAIL_ORDER_FIELD                      \
  COMPART_DETAIL_FOUR(quant_tbl_ptrs, synced(inout(quantisation)).only_if(is_alive)) \
  COMPART_DETAIL_FOUR(dc_huff_tbl_ptrs, synced(inout(huffman)).only_if(is_alive))    \
  COMPART_DETAIL_FOUR(ac_huff_tbl_ptrs, synced(inout(huffman)).only_if(is_alive))
#define COMPART_DETAIL_IN_SCAN(type, element, index) ((current##index, cur_comp_info[index]), synced(inout(element)).only_if(is_in_scan<type, index>))
#define COMPART_DETAIL_SCAN_FIELDS(type, element) \
  COMPART_DETAIL_IN_SCAN(type, element, 0) COMPART_DETAIL_IN_SCAN(type, element, 1) COMPART_DETAIL_IN_SCAN(type, element, 2) COMPART_DETAIL_IN_SCAN(type, element, 3)

COMPART_STRUCT(jpeg, common, jpeg_common_struct, COMPART_DETAIL_COMMON_FIELDS);

COMPART_STRUCT(jpeg, compressor, jpeg_compress_struct, COMPART_DETAIL_COMMON_FIELDS COMPART_DETAIL_TABLE_FIELDS
  (dest, synced(inout(destination)).streaming(out)) (next_scanline, value.streaming(out))
  (image_width, given) (image_height, given) (input_components, value.fixed_unless(takes_coefficients)) (num_components, laid_out)
  (comp_info, synced(inout(fixed(MAX_COMPONENTS)).of(early_component)).only_if(is_alive).fixed_unless(lays_out_components))
  COMPART_DETAIL_SCAN_FIELDS(jpeg_compress_struct, early_component)
  (scan_info, synced(inout(length_at(num_scans)).of(scan)).only_if(is_alive)) (num_scans, value) (script_space, opaque)
  (master, opaque) (main, opaque) (prep, opaque) (coef, opaque) (marker, opaque) (cconvert, opaque) (downsample, opaque) (fdct, opaque) (entropy, opaque));

COMPART_STRUCT(jpeg, decompressor, jpeg_decompress_struct, COMPART_DETAIL_COMMON_FIELDS COMPART_DETAIL_TABLE_FIELDS
  (src, synced(inout(source)).streaming(out)) (image_width, framed) (image_height, framed) (num_components, framed)
  (out_color_space, chosen) (scale_num, chosen) (scale_denom, chosen) (quantize_colors, chosen)
  (output_width, measured) (output_height, measured) (output_components, measured)
  (output_scanline, value.streaming(out)) (input_iMCU_row, value.streaming(out)) (output_iMCU_row, value.streaming(out))
  ((early_comp_info, comp_info), synced(inout(length_at(num_components)).of(early_component)).only_if(is_in_header))
  (comp_info, synced(inout(length_at(num_components)).of(component)).only_if(has_header).fixed_unless(reads_header))
  COMPART_DETAIL_SCAN_FIELDS(jpeg_decompress_struct, component)
  (colormap, synced(array_of(inout(length_at(actual_number_of_colors)), computed(colormap_rows))).only_if(has_header))
  (actual_number_of_colors, value)
  (coef_bits, synced(inout(length_at(num_components))).only_if(has_image))
  (marker_list, synced(inout(saved_marker)).until_reset().only_if(has_image)) (sample_range_limit, opaque)
  (master, opaque) (main, opaque) (coef, opaque) (post, opaque) (inputctl, opaque) (marker, opaque) (entropy, opaque) (idct, opaque)
  (upsample, opaque) (cconvert, opaque) (cquantize, opaque));

#undef COMPART_DETAIL_SCAN_FIELDS
#undef COMPART_DETAIL_IN_SCAN
#undef COMPART_DETAIL_TABLE_FIELDS
#undef COMPART_DETAIL_ORDER_FIELD
#undef COMPART_DETAIL_FOUR
#undef COMPART_DETAIL_COMMON_FIELDS

COMPART_STRUCT(jpeg, plane_to_write, detail::jpeg::plane, (rows, array_of(in(computed(plane_row)), computed(plane_rows))));
COMPART_STRUCT(jpeg, plane_to_read,  detail::jpeg::plane, (rows, array_of(inout(computed(plane_row)), computed(plane_rows))));

COMPART_WRAP(jpeg, jpeg_std_error,  (synced(out(errors))),                           returns(synced(inout(errors))).done_by<install_errors>());
COMPART_WRAP(jpeg, jpeg_stdio_src,  (works(decompressor))(file),                     raises.done_by<file_source::install>());
COMPART_WRAP(jpeg, jpeg_mem_src,    (works(decompressor))(in(length_at(2)).kept())(value), raises.done_by<memory_source::install>());
COMPART_WRAP(jpeg, jpeg_stdio_dest, (works(compressor))(file),                       raises.done_by<file_destination::install>());
COMPART_WRAP(jpeg, jpeg_mem_dest,   (works(compressor))(opaque)(opaque),             raises.done_by<memory_destination::install>());

COMPART_WRAP(jpeg, jpeg_CreateCompress,     (synced(creates(compressor)).filled_in())(value)(value),   raises.explained_by(explain_creation<jpeg_compress_struct>));
COMPART_WRAP(jpeg, jpeg_CreateDecompress,   (synced(creates(decompressor)).filled_in())(value)(value), raises.explained_by(explain_creation<jpeg_decompress_struct>));
COMPART_WRAP(jpeg, jpeg_destroy_compress,   (synced(destroys(compressor))),   fails_quietly);
COMPART_WRAP(jpeg, jpeg_destroy_decompress, (synced(destroys(decompressor))), fails_quietly);
COMPART_WRAP(jpeg, jpeg_destroy,            (synced(destroys(common))),       fails_quietly);
COMPART_WRAP(jpeg, jpeg_abort_compress,     (synced(resets(compressor))),     fails_quietly);
COMPART_WRAP(jpeg, jpeg_abort_decompress,   (synced(resets(decompressor)).noting(forget_image)), fails_quietly);
COMPART_WRAP(jpeg, jpeg_abort,              (synced(resets(common)).noting(forget_image)),       fails_quietly);
COMPART_WRAP(jpeg, jpeg_alloc_quant_table,  (sets_up(common)),                gives(synced(inout(quantisation))));
COMPART_WRAP(jpeg, jpeg_alloc_huff_table,   (sets_up(common)),                gives(synced(inout(huffman))));

COMPART_WRAP(jpeg, jpeg_set_defaults,       (sets_up(compressor)),               raises);
COMPART_WRAP(jpeg, jpeg_set_colorspace,     (sets_up(compressor))(value),        raises);
COMPART_WRAP(jpeg, jpeg_default_colorspace, (sets_up(compressor)),               raises);
COMPART_WRAP(jpeg, jpeg_set_quality,        (sets_up(compressor))(value)(value), raises);
COMPART_WRAP(jpeg, jpeg_set_linear_quality, (sets_up(compressor))(value)(value), raises);
COMPART_WRAP(jpeg, jpeg_add_quant_table,    (sets_up(compressor))(value)(in(fixed(DCTSIZE2)))(value)(value), raises);
COMPART_WRAP(jpeg, jpeg_quality_scaling,    (value),                             cannot_fail);
COMPART_WRAP(jpeg, jpeg_simple_progression, (sets_up(compressor)),               raises);
COMPART_WRAP(jpeg, jpeg_suppress_tables,    (sets_up(compressor))(value),        raises);
COMPART_WRAP(jpeg, jpeg_copy_critical_parameters, (sets_up(decompressor))(sets_up(compressor)), raises);

COMPART_WRAP(jpeg, jpeg_start_compress,     (works(compressor).noting(forget_image))(value), raises);
COMPART_WRAP(jpeg, jpeg_write_scanlines,    (works(compressor).only_streaming_if(has_written_header))(array_of(in(computed(input_row)), computed(rows_to_write)))(value), raises);
COMPART_WRAP(jpeg, jpeg_write_raw_data,     (works(compressor))(in(computed(planes_to_write)).of(plane_to_write))(value), raises);
COMPART_WRAP(jpeg, jpeg_write_coefficients, (works(compressor).noting(note_source))(array_of(opaque, computed(components<jpeg_compress_struct>)).kept()), raises);
COMPART_WRAP(jpeg, jpeg_write_marker,       (works(compressor))(value)(in(length_at(3)))(value), raises);
COMPART_WRAP(jpeg, jpeg_write_m_header,     (works(compressor))(value)(value),                   raises);
COMPART_WRAP(jpeg, jpeg_write_m_byte,       (works(compressor))(value),                          raises);
COMPART_WRAP(jpeg, jpeg_write_icc_profile,  (works(compressor))(in(length_at(2)))(value),        raises);
COMPART_WRAP(jpeg, jpeg_write_tables,       (works(compressor)),                                 raises);
COMPART_WRAP(jpeg, jpeg_finish_compress,    (synced(resets(compressor)).streaming(inout).along_with(source_of_coefficients)), raises);

COMPART_WRAP(jpeg, jpeg_read_header,            (works(decompressor).noting(note_header).checked_by(has_components))(value), raises);
COMPART_WRAP(jpeg, jpeg_start_decompress,       (works(decompressor).noting_first(note_start).checked_by(is_as_expected)), raises);
// The dither of RGB565 depends on where a row starts.
COMPART_WRAP(jpeg, jpeg_read_scanlines,         (works(decompressor).only_streaming_if(reads_no_tables))(array_of(out(computed(output_row)), computed(rows_to_read)).used(result).same_alignment(4))(value), raises);
COMPART_WRAP(jpeg, jpeg_skip_scanlines,         (works(decompressor))(value),          raises);
COMPART_WRAP(jpeg, jpeg_crop_scanline,          (works(decompressor).noting_first(note_width).checked_by(is_as_cropped))(inout)(inout), raises);
COMPART_WRAP(jpeg, jpeg_read_raw_data,          (works(decompressor))(in(computed(planes_to_read)).of(plane_to_read))(value), raises);
COMPART_WRAP(jpeg, jpeg_read_coefficients,      (works(decompressor).noting(note_coefficients).checked_by(is_as_expected_for_coefficients)),
             gives(borrowed(array_of(opaque, computed(components<jpeg_decompress_struct>))).until_reset()));
COMPART_WRAP(jpeg, jpeg_finish_decompress,      (synced(resets(decompressor)).streaming(inout).unless_result(FALSE).noting(forget_if_finished)), raises);
COMPART_WRAP(jpeg, jpeg_start_output,           (works(decompressor))(value),          raises);
COMPART_WRAP(jpeg, jpeg_finish_output,          (works(decompressor)),                 raises);
COMPART_WRAP(jpeg, jpeg_consume_input,          (works(decompressor).noting(note_input)), raises);
COMPART_WRAP(jpeg, jpeg_resync_to_restart,      (works(decompressor))(value),          raises);
COMPART_WRAP(jpeg, jpeg_has_multiple_scans,     (sets_up(decompressor)),               raises);
COMPART_WRAP(jpeg, jpeg_input_complete,         (sets_up(decompressor)),               raises);
COMPART_WRAP(jpeg, jpeg_new_colormap,           (sets_up(decompressor)),               raises);
COMPART_WRAP(jpeg, jpeg_calc_output_dimensions, (sets_up(decompressor).noting_first(expect_output).checked_by(is_as_expected)), raises);
COMPART_WRAP(jpeg, jpeg_save_markers,           (sets_up(decompressor))(value)(value), raises);
COMPART_WRAP(jpeg, jpeg_set_marker_processor,   (sets_up(decompressor))(value)(callback(marker_hook).kept_for(1)), raises);
COMPART_WRAP(jpeg, jpeg_read_icc_profile,       (sets_up(decompressor))(yields(owned(in(length_at(2)))))(out), raises);

#if JPEG_LIB_VERSION == 80
COMPART_WRAP(jpeg, jpeg_default_qtables,        (sets_up(compressor))(value), raises);
COMPART_WRAP(jpeg, jpeg_calc_jpeg_dimensions,   (sets_up(compressor)),        raises);
COMPART_WRAP(jpeg, jpeg_core_output_dimensions, (sets_up(decompressor).noting_first(expect_core_output).checked_by(is_as_expected)), raises);
#endif

COMPART_WRAP(jpeg, jdiv_round_up,   (value)(value), cannot_fail);
COMPART_WRAP(jpeg, jround_up,       (value)(value), cannot_fail);
COMPART_WRAP(jpeg, jcopy_block_row, (in(length_at(2)))(out(length_at(2)).used(length_at(2)))(value), cannot_fail);
// clang-format on
#endif
