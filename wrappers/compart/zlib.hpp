#pragma once

// All of <zlib.h>, behind the gate.

#include <zlib.h>

#include <compart/wrap.hpp>

#ifdef COMPART_DETAIL_PLAIN
// Calls go straight to the library.
#elif ZLIB_VERNUM < 0x1290 || defined(Z_PREFIX) || defined(Z_SOLO)
#error "compart needs zlib 1.2.9 or later, without Z_PREFIX or Z_SOLO"
#else
#include <compart/added.hpp>

// zlib.h may have renamed these to their 64-bit forms. Other files may call either, so both get a gate.
#pragma push_macro("gzgetc")
#pragma push_macro("gzopen")
#pragma push_macro("gzseek")
#pragma push_macro("gztell")
#pragma push_macro("gzoffset")
#pragma push_macro("adler32_combine")
#pragma push_macro("crc32_combine")
#pragma push_macro("crc32_combine_gen")
#undef gzgetc
#ifdef gzopen
#undef gzopen
#undef gzseek
#undef gztell
#undef gzoffset
#undef adler32_combine
#undef crc32_combine
#undef crc32_combine_gen
extern "C" {
decltype(gzopen64) gzopen;
decltype(gzseek64) gzseek;
decltype(gztell64) gztell;
decltype(gzoffset64) gzoffset;
decltype(adler32_combine64) adler32_combine;
decltype(crc32_combine64) crc32_combine;
#if ZLIB_VERNUM >= 0x12c0
decltype(crc32_combine_gen64) crc32_combine_gen;
#endif
}
#endif

// A preload library meets newer versions than it was built with.
#if defined(COMPART_DETAIL_PRELOAD) && ZLIB_VERNUM < 0x1320
extern "C" {
z_size_t compressBound_z(z_size_t);
int compress_z(Bytef*, z_size_t*, const Bytef*, z_size_t);
int compress2_z(Bytef*, z_size_t*, const Bytef*, z_size_t, int);
int uncompress_z(Bytef*, z_size_t*, const Bytef*, z_size_t);
int uncompress2_z(Bytef*, z_size_t*, const Bytef*, z_size_t*);
z_size_t deflateBound_z(z_streamp, z_size_t);
int deflateUsed(z_streamp, int*);
}
#endif

// clang-format off
COMPART_LIBRARY(zlib, "libz.so.1", version_from("zlibVersion"), separates_user_data, keeps_own_heap);

COMPART_CALLBACK(zlib, alloc_hook, alloc_func, (user_data)(value)(value), returns(allocation(product(1, 2))).fails_with(nullptr));
COMPART_CALLBACK(zlib, free_hook,  free_func,  (user_data)(deallocation), cannot_fail);
COMPART_CALLBACK(zlib, reader,     in_func,    (user_data)(yields(in(result))), cannot_fail);
COMPART_CALLBACK(zlib, writer,     out_func,   (user_data)(in(length_at(2)))(value), cannot_fail);

COMPART_STRUCT(zlib, stream, z_stream,
  (next_in,   in(length_at(avail_in)).advancing())   (avail_in, value)  (total_in, value)
  (next_out,  out(length_at(avail_out)).advancing()) (avail_out, value) (total_out, value)
  (msg,       constant(c_string))
  (state,     compart::words::opaque)
  (zalloc,    callback(alloc_hook))
  (zfree,     callback(free_hook))
  (opaque,    user_data)
  (data_type, value) (adler, value) (reserved, value));

// deflate reads a gz_header and inflate fills one in, and they measure its buffers differently.
COMPART_STRUCT(zlib, header_to_write, gz_header,
  (text, value) (time, value) (xflags, value) (os, value)
  (extra,   in(length_at(extra_len))) (extra_len, value) (extra_max, value)
  (name,    c_string)                 (name_max, value)
  (comment, c_string)                 (comm_max, value)
  (hcrc, value) (done, value));
COMPART_STRUCT(zlib, header_to_read, gz_header,
  (text, value) (time, value) (xflags, value) (os, value)
  (extra,   inout(length_at(extra_max))) (extra_len, value) (extra_max, value)
  (name,    inout(length_at(name_max)))  (name_max, value)
  (comment, inout(length_at(comm_max)))  (comm_max, value)
  (hcrc, value) (done, value));

// The gzgetc macro reads through these fields.
COMPART_HANDLE_WITH_FIELDS(zlib, gz, gzFile_s, (have, value) (next, borrowed(in(length_at(have)))) (pos, value));

namespace compart::words::library_zlib {

inline constexpr auto largest_window = fixed(1U << MAX_WBITS);

inline std::size_t window_size(const arguments& call) {
  const int bits = call.get<int>(1);
  return bits >= 0 && bits <= MAX_WBITS ? std::size_t{1} << bits : 0;
}

// gzfread also stores what there is of a last, partial item, and only the position tells how much that was.
inline thread_local z_off64_t position_before_items;
inline std::size_t items_asked_for(const arguments& call) {
  if (call.get<z_size_t>(1) > 1) position_before_items = gztell64(call.get<gzFile>(3));
  return std::min(detail::saturated_product(call.get<z_size_t>(1), call.get<z_size_t>(2)), unknown_length - 1);
}
inline std::size_t items_read(const arguments& call) {
  const auto size = call.get<z_size_t>(1), asked = call.get<z_size_t>(2), got = call.result<z_size_t>();
  if (got >= asked || size <= 1) return detail::saturated_product(got, size);
  const z_off64_t moved = gztell64(call.get<gzFile>(3)) - position_before_items;
  return got * size + (moved > 0 ? static_cast<std::size_t>(moved) % size : 0);
}
inline std::size_t items_written(const arguments& call) {
  return detail::saturated_product(call.get<z_size_t>(1), call.result<z_size_t>());
}

inline void set_message(const arguments& call, const char* message) {
  if (auto* failed = call.get<z_streamp>(0)) failed->msg = const_cast<char*>(message);
}

inline void set_error_number(const arguments& call, const char* /*message*/) {
  if (auto* number = call.get<int*>(1)) *number = Z_DATA_ERROR;
}

inline constexpr auto bad_data = fails_with(Z_DATA_ERROR).explained_by(set_message);

inline std::size_t line_capacity(const arguments& call) {
  return call.result<char*>() != nullptr ? static_cast<std::size_t>(std::max(call.get<int>(2), 0)) : 0;
}

}

// Information
COMPART_WRAP(zlib, zlibVersion,      (),      returns(constant(c_string)));
COMPART_WRAP(zlib, zlibCompileFlags, (),      cannot_fail);
COMPART_WRAP(zlib, zError,           (value), returns(constant(c_string)));

// Checksums
COMPART_WRAP(zlib, adler32,           (value)(in(length_at(2)))(value), cannot_fail);
COMPART_WRAP(zlib, adler32_z,         (value)(in(length_at(2)))(value), cannot_fail);
COMPART_WRAP(zlib, adler32_combine,   (value)(value)(value),            cannot_fail);
COMPART_WRAP(zlib, adler32_combine64, (value)(value)(value),            cannot_fail);
COMPART_WRAP(zlib, crc32,             (value)(in(length_at(2)))(value), cannot_fail);
COMPART_WRAP(zlib, crc32_z,           (value)(in(length_at(2)))(value), cannot_fail);
COMPART_WRAP(zlib, crc32_combine,     (value)(value)(value),            cannot_fail);
COMPART_WRAP(zlib, crc32_combine64,   (value)(value)(value),            cannot_fail);
COMPART_WRAP(zlib, get_crc_table,     (),                               returns(constant(in(fixed(256)))));
#if ZLIB_VERNUM >= 0x12c0
COMPART_WRAP(zlib, crc32_combine_gen,   (value),               cannot_fail);
COMPART_WRAP(zlib, crc32_combine_gen64, (value),               cannot_fail);
COMPART_WRAP(zlib, crc32_combine_op,    (value)(value)(value), cannot_fail);
#endif

// Whole buffers
COMPART_WRAP(zlib, compressBound, (value), cannot_fail);
COMPART_WRAP(zlib, compress,    (out(length_at(1)).used(length_at(1)))(inout)(in(length_at(3)))(value),        fails_with(Z_MEM_ERROR));
COMPART_WRAP(zlib, compress2,   (out(length_at(1)).used(length_at(1)))(inout)(in(length_at(3)))(value)(value), fails_with(Z_MEM_ERROR));
COMPART_WRAP(zlib, uncompress,  (out(length_at(1)).used(length_at(1)))(inout)(in(length_at(3)))(value),        fails_with(Z_DATA_ERROR));
COMPART_WRAP(zlib, uncompress2, (out(length_at(1)).used(length_at(1)))(inout)(in(length_at(3)).used(length_at(3)))(inout), fails_with(Z_DATA_ERROR));
#if ZLIB_VERNUM >= 0x1320 || defined(COMPART_DETAIL_PRELOAD)
COMPART_WRAP(zlib, compressBound_z, (value), cannot_fail);
COMPART_WRAP(zlib, compress_z,    (out(length_at(1)).used(length_at(1)))(inout)(in(length_at(3)))(value),        fails_with(Z_MEM_ERROR));
COMPART_WRAP(zlib, compress2_z,   (out(length_at(1)).used(length_at(1)))(inout)(in(length_at(3)))(value)(value), fails_with(Z_MEM_ERROR));
COMPART_WRAP(zlib, uncompress_z,  (out(length_at(1)).used(length_at(1)))(inout)(in(length_at(3)))(value),        fails_with(Z_DATA_ERROR));
COMPART_WRAP(zlib, uncompress2_z, (out(length_at(1)).used(length_at(1)))(inout)(in(length_at(3)).used(length_at(3)))(inout), fails_with(Z_DATA_ERROR));
#endif

// Compressing streams
COMPART_WRAP(zlib, deflateInit_,         (creates(stream))(value)(c_string)(value),                             fails_with(Z_MEM_ERROR));
COMPART_WRAP(zlib, deflateInit2_,        (creates(stream))(value)(value)(value)(value)(value)(c_string)(value), fails_with(Z_MEM_ERROR));
COMPART_WRAP(zlib, deflateCopy,          (creates(stream).copy_of(1))(uses(stream)),                            fails_with(Z_MEM_ERROR));
COMPART_WRAP(zlib, deflate,              (uses(stream).streaming(inout))(value),                                fails_with(Z_STREAM_ERROR).explained_by(set_message));
COMPART_WRAP(zlib, deflateParams,        (uses(stream).streaming(inout))(value)(value),                         fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, deflateSetDictionary, (uses(stream))(in(length_at(2)))(value),                               fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, deflateGetDictionary, (uses(stream))(out(largest_window).used(length_at(2)))(out),           fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, deflateSetHeader,     (uses(stream))(in(header_to_write).kept()),                            fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, deflateTune,          (uses(stream))(value)(value)(value)(value),                            fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, deflateBound,         (uses(stream))(value),                                                 cannot_fail.even_if_poisoned());
COMPART_WRAP(zlib, deflatePending,       (uses(stream))(inout)(inout),                                          fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, deflatePrime,         (uses(stream))(value)(value),                                          fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, deflateReset,         (resets(stream)),                                                      fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, deflateResetKeep,     (resets(stream)),                                                      fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, deflateEnd,           (destroys(stream).unless_result(Z_STREAM_ERROR)),                      fails_with(Z_DATA_ERROR));
#if ZLIB_VERNUM >= 0x1320 || defined(COMPART_DETAIL_PRELOAD)
COMPART_WRAP(zlib, deflateBound_z,       (uses(stream))(value),                                                 cannot_fail.even_if_poisoned());
COMPART_WRAP(zlib, deflateUsed,          (uses(stream))(inout),                                                 fails_with(Z_STREAM_ERROR));
#endif

// Decompressing streams
COMPART_WRAP(zlib, inflateInit_,         (creates(stream))(c_string)(value),                                    fails_with(Z_MEM_ERROR));
COMPART_WRAP(zlib, inflateInit2_,        (creates(stream))(value)(c_string)(value),                             fails_with(Z_MEM_ERROR));
COMPART_WRAP(zlib, inflateCopy,          (creates(stream).copy_of(1))(uses(stream)),                            fails_with(Z_MEM_ERROR));
COMPART_WRAP(zlib, inflate,              (uses(stream).streaming(inout))(value),                                bad_data);
COMPART_WRAP(zlib, inflateSync,          (uses(stream).streaming(in)),                                          bad_data);
COMPART_WRAP(zlib, inflateSetDictionary, (uses(stream))(in(length_at(2)))(value),                               fails_with(Z_DATA_ERROR));
COMPART_WRAP(zlib, inflateGetDictionary, (uses(stream))(out(largest_window).used(length_at(2)))(out),           fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, inflateGetHeader,     (uses(stream))(inout(header_to_read).kept_until(header_to_read_field::done)), fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, inflatePrime,         (uses(stream))(value)(value),                                          fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, inflateMark,          (uses(stream)),                                                        fails_with(-65536));
COMPART_WRAP(zlib, inflateSyncPoint,     (uses(stream)),                                                        fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, inflateUndermine,     (uses(stream))(value),                                                 fails_with(Z_DATA_ERROR));
COMPART_WRAP(zlib, inflateValidate,      (uses(stream))(value),                                                 fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, inflateCodesUsed,     (uses(stream)),                                                        fails_with(-1));
COMPART_WRAP(zlib, inflateReset,         (resets(stream)),                                                      fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, inflateReset2,        (resets(stream))(value),                                               fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, inflateResetKeep,     (resets(stream)),                                                      fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, inflateEnd,           (destroys(stream).unless_result(Z_STREAM_ERROR)),                      fails_with(Z_OK));
COMPART_WRAP(zlib, inflateBackInit_,     (creates(stream))(value)(out(computed(window_size)).kept())(c_string)(value), fails_with(Z_MEM_ERROR));
COMPART_WRAP(zlib, inflateBack,          (uses(stream).streaming(in))(callback(reader))(user_data)(callback(writer))(user_data), bad_data);
COMPART_WRAP(zlib, inflateBackEnd,       (destroys(stream).unless_result(Z_STREAM_ERROR)),                      fails_with(Z_OK));

// gzip files
COMPART_WRAP(zlib, gzopen,      (path.opened_as(1))(c_string),                                    returns(creates(gz)).fails_with(nullptr));
COMPART_WRAP(zlib, gzopen64,    (path.opened_as(1))(c_string),                                    returns(creates(gz)).fails_with(nullptr));
COMPART_WRAP(zlib, gzdopen,     (descriptor.kept())(c_string),                                    returns(creates(gz)).fails_with(nullptr));
COMPART_WRAP(zlib, gzbuffer,    (uses(gz))(value),                                                fails_with(-1));
COMPART_WRAP(zlib, gzsetparams, (uses(gz))(value)(value),                                         fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, gzread,      (uses(gz))(out(length_at(2)).used(result))(value),                fails_with(-1));
COMPART_WRAP(zlib, gzfread,     (out(computed(items_asked_for)).used(computed(items_read)))(value)(value)(uses(gz)), fails_with(0));
COMPART_WRAP(zlib, gzgets,      (uses(gz))(out(length_at(2)).used(computed(line_capacity)).text())(value), returns(borrowed(c_string)).fails_with(nullptr));
COMPART_WRAP(zlib, gzgetc,      (uses(gz)),                                                       fails_with(-1));
COMPART_WRAP(zlib, gzgetc_,     (uses(gz)),                                                       fails_with(-1));
COMPART_WRAP(zlib, gzungetc,    (value)(uses(gz)),                                                fails_with(-1));
COMPART_WRAP(zlib, gzwrite,     (uses(gz))(in(length_at(2)).used(result))(value),                 fails_with(0));
COMPART_WRAP(zlib, gzfwrite,    (in(product(1, 2)).used(computed(items_written)))(value)(value)(uses(gz)), fails_with(0));
COMPART_WRAP(zlib, gzputs,      (uses(gz))(c_string),                                             fails_with(-1));
COMPART_WRAP(zlib, gzputc,      (uses(gz))(value),                                                fails_with(-1));
COMPART_WRAP(zlib, gzvprintf,   (uses(gz))(format)(format_arguments),                             fails_with(Z_STREAM_ERROR));
COMPART_WRAP_VARIADIC(zlib, gzprintf, (uses(gz))(format)(format_arguments),                       fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, gzflush,     (uses(gz))(value),                                                fails_with(Z_STREAM_ERROR));
COMPART_WRAP(zlib, gzseek,      (uses(gz))(value)(value),                                         fails_with(-1));
COMPART_WRAP(zlib, gzseek64,    (uses(gz))(value)(value),                                         fails_with(-1));
COMPART_WRAP(zlib, gzrewind,    (uses(gz)),                                                       fails_with(-1));
COMPART_WRAP(zlib, gztell,      (uses(gz)),                                                       fails_with(-1));
COMPART_WRAP(zlib, gztell64,    (uses(gz)),                                                       fails_with(-1));
COMPART_WRAP(zlib, gzoffset,    (uses(gz)),                                                       fails_with(-1));
COMPART_WRAP(zlib, gzoffset64,  (uses(gz)),                                                       fails_with(-1));
COMPART_WRAP(zlib, gzeof,       (uses(gz)),                                                       fails_with(0));
COMPART_WRAP(zlib, gzdirect,    (uses(gz)),                                                       fails_with(0));
COMPART_WRAP(zlib, gzerror,     (uses(gz))(inout),                                                returns(borrowed(c_string.naming_descriptor())).fails_with_message().explained_by(set_error_number));
COMPART_WRAP(zlib, gzclearerr,  (uses(gz)),                                                       fails_quietly);
COMPART_WRAP(zlib, gzclose,     (destroys(gz)),                                                   fails_with(Z_DATA_ERROR));
COMPART_WRAP(zlib, gzclose_r,   (destroys(gz).unless_result(Z_STREAM_ERROR)),                     fails_with(Z_DATA_ERROR));
COMPART_WRAP(zlib, gzclose_w,   (destroys(gz).unless_result(Z_STREAM_ERROR)),                     fails_with(Z_DATA_ERROR));
// clang-format on

#pragma pop_macro("gzgetc")
#pragma pop_macro("gzopen")
#pragma pop_macro("gzseek")
#pragma pop_macro("gztell")
#pragma pop_macro("gzoffset")
#pragma pop_macro("adler32_combine")
#pragma pop_macro("crc32_combine")
#pragma pop_macro("crc32_combine_gen")

#define COMPART_DETAIL_HAS_ZLIB
#endif
