#pragma once

// All of <lzma.h>, behind the gate.

#include <lzma.h>

#include <compart/synced.hpp>

#ifdef COMPART_DETAIL_PLAIN
// Calls go straight to the library.
#elif LZMA_VERSION < 50040002
#error "compart needs liblzma 5.4 or later"
#else
#pragma GCC visibility push(hidden)
namespace compart::detail::xz {

// A filter's id says which struct its options are.
inline bool is_lzma(const arguments& filter) {
  const lzma_vli id = filter.get<lzma_filter>(0).id;
  return id == LZMA_FILTER_LZMA1 || id == LZMA_FILTER_LZMA1EXT || id == LZMA_FILTER_LZMA2;
}
inline bool is_delta(const arguments& filter) { return filter.get<lzma_filter>(0).id == LZMA_FILTER_DELTA; }
inline bool is_bcj(const arguments& filter) {
  constexpr lzma_vli riscv = 0x0B;
  const lzma_vli id = filter.get<lzma_filter>(0).id;
  return id >= LZMA_FILTER_X86 && id <= riscv;
}
inline bool is_filter(const arguments& filter) { return filter.get<lzma_filter>(0).id != LZMA_VLI_UNKNOWN; }

// With the filter that ends it, unless it is too long.
inline std::size_t length_of(const lzma_filter* chain) {
  std::size_t count = 0;
  while (chain != nullptr && count < LZMA_FILTERS_MAX && chain[count].id != LZMA_VLI_UNKNOWN) ++count;
  return count + 1;
}
template <std::size_t Index>
std::size_t chain_at(const arguments& call) {
  return length_of(call.get<const lzma_filter*>(Index));
}
template <class Struct>
std::size_t chain_in(const arguments& fields) {
  return length_of(fields.get<Struct>(0).filters);
}

inline std::size_t header_size(const arguments& call) { return call.get<const lzma_block*>(0)->header_size; }
inline std::size_t properties_size(const arguments& call) {
  std::uint32_t size = 0;
  return lzma_properties_size(&size, call.get<const lzma_filter*>(0)) == LZMA_OK ? size : 0;
}

}  // namespace compart::detail::xz
#pragma GCC visibility pop

// clang-format off
COMPART_LIBRARY(lzma, "liblzma.so.5", version_from("lzma_version_string"), separates_user_data, keeps_own_heap, allows_system_calls("sched_getaffinity"));

namespace compart::words::library_lzma {
using namespace detail::xz;
}

COMPART_CALLBACK(lzma, alloc_hook, decltype(lzma_allocator::alloc), (user_data)(value)(value), returns(allocation(product(1, 2))).fails_with(nullptr));
COMPART_CALLBACK(lzma, free_hook,  decltype(lzma_allocator::free),  (user_data)(deallocation), cannot_fail);
COMPART_STRUCT(lzma, hooks, lzma_allocator, (alloc, callback(alloc_hook)) (free, callback(free_hook)) (opaque, user_data.kept()));

// The library's threads go on using the allocator between calls.
COMPART_STRUCT(lzma, stream, lzma_stream,
  (next_in,  in(length_at(avail_in)).advancing())   (avail_in, value)
  (next_out, out(length_at(avail_out)).advancing()) (avail_out, value)
  (allocator, synced(in(hooks))) (internal, opaque)
  (reserved_ptr1, opaque) (reserved_ptr2, opaque) (reserved_ptr3, opaque) (reserved_ptr4, opaque));

COMPART_STRUCT(lzma, lzma_settings, lzma_options_lzma,
  (preset_dict, in(length_at(preset_dict_size))) (preset_dict_size, value) (reserved_ptr1, opaque) (reserved_ptr2, opaque));
// For the functions that follow no pointer in it.
COMPART_STRUCT(lzma, lzma_numbers,   lzma_options_lzma,  (preset_dict, opaque) (reserved_ptr1, opaque) (reserved_ptr2, opaque));
COMPART_STRUCT(lzma, delta_settings, lzma_options_delta, (reserved_ptr1, opaque) (reserved_ptr2, opaque));
COMPART_STRUCT(lzma, bcj_settings,   lzma_options_bcj,   (start_offset, value));

#define COMPART_DETAIL_FILTER(name, lifetime, lzma_type)                   \
  COMPART_STRUCT(lzma, name, lzma_filter, (id, value)                      \
    ((for_lzma, options),  lifetime(in(lzma_type)).only_if(is_lzma))       \
    ((for_delta, options), lifetime(in(delta_settings)).only_if(is_delta)) \
    ((for_bcj, options),   lifetime(in(bcj_settings)).only_if(is_bcj)))
COMPART_DETAIL_FILTER(filter, , lzma_settings);
COMPART_DETAIL_FILTER(plain_filter, , lzma_numbers);
COMPART_DETAIL_FILTER(new_filter, owned, lzma_numbers);
#undef COMPART_DETAIL_FILTER
COMPART_STRUCT(lzma, old_filter, lzma_filter, (id, value) (options, deallocation.only_if(is_filter)));

namespace compart::words::library_lzma {
template <std::size_t Index>
inline constexpr auto chain = in(computed(chain_at<Index>)).of(filter);
template <std::size_t Index>
inline constexpr auto plain_chain = in(computed(chain_at<Index>)).of(plain_filter);
inline constexpr auto new_chain = synced(inout(fixed(LZMA_FILTERS_MAX + 1)).of(new_filter));
}

#define COMPART_DETAIL_BLOCK(name, ...) \
  COMPART_STRUCT(lzma, name, lzma_block, (filters, __VA_ARGS__) (reserved_ptr1, opaque) (reserved_ptr2, opaque) (reserved_ptr3, opaque))
COMPART_DETAIL_BLOCK(block, in(computed(chain_in<lzma_block>)).of(filter));
COMPART_DETAIL_BLOCK(plain_block, in(computed(chain_in<lzma_block>)).of(plain_filter));
COMPART_DETAIL_BLOCK(new_block, new_chain);
COMPART_DETAIL_BLOCK(block_sizes, opaque);
#undef COMPART_DETAIL_BLOCK

#define COMPART_DETAIL_THREADING(name, ...) \
  COMPART_STRUCT(lzma, name, lzma_mt, (filters, __VA_ARGS__) (reserved_ptr1, opaque) (reserved_ptr2, opaque) (reserved_ptr3, opaque) (reserved_ptr4, opaque))
COMPART_DETAIL_THREADING(encoder_threads, in(computed(chain_in<lzma_mt>)).of(filter));
COMPART_DETAIL_THREADING(decoder_threads, opaque);
#undef COMPART_DETAIL_THREADING

COMPART_STRUCT(lzma, flags, lzma_stream_flags, (version, value));
COMPART_HANDLE(lzma, index, lzma_index);
COMPART_HANDLE(lzma, index_hash, lzma_index_hash);
COMPART_STRUCT(lzma, iterator, lzma_index_iter,
  ((stream_flags, stream.flags), constant(in(flags)))
  ((s1, stream.reserved_ptr1), opaque) ((s2, stream.reserved_ptr2), opaque) ((s3, stream.reserved_ptr3), opaque)
  ((b1, block.reserved_ptr1), opaque) ((b2, block.reserved_ptr2), opaque) ((b3, block.reserved_ptr3), opaque) ((b4, block.reserved_ptr4), opaque)
  (internal, opaque));

namespace compart::words::library_lzma {
// Where a decoder puts its index once it has read all of it.
struct index_place {
  lzma_index* made;
};
}
COMPART_STRUCT(lzma, later_index, compart::words::library_lzma::index_place, (made, owned(creates(index))));

namespace compart::words::library_lzma {
inline constexpr auto status = fails_with(LZMA_PROG_ERROR).errors<LZMA_MEM_ERROR, LZMA_MEMLIMIT_ERROR, LZMA_FORMAT_ERROR, LZMA_OPTIONS_ERROR, LZMA_DATA_ERROR,
                                                                 LZMA_BUF_ERROR, LZMA_PROG_ERROR, LZMA_UNSUPPORTED_CHECK>();
inline constexpr auto amount = fails_with(UINT64_MAX);
inline constexpr auto starts = creates(stream).or_resets();
inline constexpr auto allocator = in(hooks);
// A buffer, and the numbers of its size and of its position.
constexpr detail::shape input(std::uint8_t size, std::uint8_t position) { return in(length_at(size)).from_position(position); }
constexpr detail::shape output(std::uint8_t size, std::uint8_t position) { return out(length_at(size)).from_position(position); }
}

COMPART_WRAP(lzma, lzma_version_number, (), cannot_fail);
COMPART_WRAP(lzma, lzma_version_string, (), returns(constant(c_string)));
COMPART_WRAP(lzma, lzma_physmem,        (), fails_with(0));
COMPART_WRAP(lzma, lzma_cputhreads,     (), fails_with(0));

COMPART_WRAP(lzma, lzma_code,         (uses(stream).streaming(inout))(value), status);
COMPART_WRAP(lzma, lzma_end,          (destroys(stream)),                     fails_quietly);
COMPART_WRAP(lzma, lzma_get_progress, (uses(stream))(out)(out),               fails_quietly);
COMPART_WRAP(lzma, lzma_memusage,     (uses(stream)),                         fails_with(0));
COMPART_WRAP(lzma, lzma_memlimit_get, (uses(stream)),                         fails_with(0));
COMPART_WRAP(lzma, lzma_memlimit_set, (uses(stream))(value),                  status);
COMPART_WRAP(lzma, lzma_get_check,    (uses(stream)),                         fails_with(LZMA_CHECK_NONE));

COMPART_WRAP(lzma, lzma_easy_encoder,      (starts)(value)(value),               status);
COMPART_WRAP(lzma, lzma_stream_encoder,    (starts)(chain<1>)(value),            status);
COMPART_WRAP(lzma, lzma_stream_encoder_mt, (starts)(in(encoder_threads).kept()), status);
COMPART_WRAP(lzma, lzma_alone_encoder,     (starts)(in(lzma_settings)),          status);
COMPART_WRAP(lzma, lzma_microlzma_encoder, (starts)(in(lzma_settings)),          status);
COMPART_WRAP(lzma, lzma_raw_encoder,       (starts)(chain<1>),                   status);
COMPART_WRAP(lzma, lzma_block_encoder,     (starts)(synced(inout(block)).kept()), status);
COMPART_WRAP(lzma, lzma_index_encoder,     (starts)(uses(index)),                status);
COMPART_WRAP(lzma, lzma_filters_update,    (uses(stream))(chain<1>),             status);

COMPART_WRAP(lzma, lzma_stream_decoder,    (starts)(value)(value),               status);
COMPART_WRAP(lzma, lzma_stream_decoder_mt, (starts)(in(decoder_threads)),        status);
COMPART_WRAP(lzma, lzma_auto_decoder,      (starts)(value)(value),               status);
COMPART_WRAP(lzma, lzma_alone_decoder,     (starts)(value),                      status);
COMPART_WRAP(lzma, lzma_lzip_decoder,      (starts)(value)(value),               status);
COMPART_WRAP(lzma, lzma_microlzma_decoder, (starts)(value)(value)(value)(value), status);
COMPART_WRAP(lzma, lzma_raw_decoder,       (starts)(chain<1>),                   status);
COMPART_WRAP(lzma, lzma_block_decoder,     (starts)(synced(inout(block)).kept()), status);
COMPART_WRAP(lzma, lzma_index_decoder,     (starts)(synced(inout(later_index)).kept())(value),        status);
COMPART_WRAP(lzma, lzma_file_info_decoder, (starts)(synced(inout(later_index)).kept())(value)(value), status);

COMPART_WRAP(lzma, lzma_easy_buffer_encode,   (value)(value)(allocator)(in(length_at(4)))(value)(output(7, 6))(inout)(value),    status);
COMPART_WRAP(lzma, lzma_stream_buffer_encode, (chain<0>)(value)(allocator)(in(length_at(4)))(value)(output(7, 6))(inout)(value), status);
COMPART_WRAP(lzma, lzma_stream_buffer_decode, (inout)(value)(allocator)(input(5, 4))(inout)(value)(output(8, 7))(inout)(value),  status);
COMPART_WRAP(lzma, lzma_raw_buffer_encode,    (chain<0>)(allocator)(in(length_at(3)))(value)(output(6, 5))(inout)(value),        status);
COMPART_WRAP(lzma, lzma_raw_buffer_decode,    (chain<0>)(allocator)(input(4, 3))(inout)(value)(output(7, 6))(inout)(value),      status);
COMPART_WRAP(lzma, lzma_block_buffer_encode,  (inout(block))(allocator)(in(length_at(3)))(value)(output(6, 5))(inout)(value),    status);
COMPART_WRAP(lzma, lzma_block_uncomp_encode,  (inout(block_sizes))(in(length_at(2)))(value)(output(5, 4))(inout)(value),         status);
COMPART_WRAP(lzma, lzma_block_buffer_decode,  (inout(block))(allocator)(input(4, 3))(inout)(value)(output(7, 6))(inout)(value),  status);
COMPART_WRAP(lzma, lzma_stream_buffer_bound,  (value), fails_with(0));
COMPART_WRAP(lzma, lzma_block_buffer_bound,   (value), fails_with(0));

COMPART_WRAP(lzma, lzma_easy_encoder_memusage,      (value),               amount);
COMPART_WRAP(lzma, lzma_easy_decoder_memusage,      (value),               amount);
COMPART_WRAP(lzma, lzma_raw_encoder_memusage,       (plain_chain<0>),      amount);
#if LZMA_VERSION >= 50060002
COMPART_WRAP(lzma, lzma_mt_block_size,              (plain_chain<0>),      amount);
#endif
COMPART_WRAP(lzma, lzma_raw_decoder_memusage,       (plain_chain<0>),      amount);
COMPART_WRAP(lzma, lzma_stream_encoder_mt_memusage, (in(encoder_threads)), amount);

COMPART_WRAP(lzma, lzma_vli_encode, (value)(inout)(output(4, 3))(inout)(value), status);
COMPART_WRAP(lzma, lzma_vli_decode, (inout)(inout)(input(4, 3))(inout)(value),  status);
COMPART_WRAP(lzma, lzma_vli_size,   (value),                                    fails_with(0));

COMPART_WRAP(lzma, lzma_check_is_supported, (value),                          fails_with(0));
COMPART_WRAP(lzma, lzma_check_size,         (value),                          fails_with(UINT32_MAX));
#if LZMA_VERSION >= 50080002
COMPART_WRAP(lzma, lzma_bcj_x86_encode,     (value)(inout(length_at(2)))(value), cannot_fail);
COMPART_WRAP(lzma, lzma_bcj_x86_decode,     (value)(inout(length_at(2)))(value), cannot_fail);
COMPART_WRAP(lzma, lzma_bcj_arm64_encode,   (value)(inout(length_at(2)))(value), cannot_fail);
COMPART_WRAP(lzma, lzma_bcj_arm64_decode,   (value)(inout(length_at(2)))(value), cannot_fail);
COMPART_WRAP(lzma, lzma_bcj_riscv_encode,   (value)(inout(length_at(2)))(value), cannot_fail);
COMPART_WRAP(lzma, lzma_bcj_riscv_decode,   (value)(inout(length_at(2)))(value), cannot_fail);
#endif
COMPART_WRAP(lzma, lzma_crc32,              (in(length_at(1)))(value)(value), cannot_fail);
COMPART_WRAP(lzma, lzma_crc64,              (in(length_at(1)))(value)(value), cannot_fail);

COMPART_WRAP(lzma, lzma_filter_encoder_is_supported, (value), fails_with(0));
COMPART_WRAP(lzma, lzma_filter_decoder_is_supported, (value), fails_with(0));
COMPART_WRAP(lzma, lzma_mf_is_supported,             (value), fails_with(0));
COMPART_WRAP(lzma, lzma_mode_is_supported,           (value), fails_with(0));
COMPART_WRAP(lzma, lzma_lzma_preset,         (inout(lzma_numbers))(value), fails_with(1));
COMPART_WRAP(lzma, lzma_filters_copy,        (plain_chain<0>)(synced(inout(computed(chain_at<0>)).of(new_filter)))(allocator), status);
COMPART_WRAP(lzma, lzma_filters_free,        (synced(inout(computed(chain_at<0>)).of(old_filter)))(allocator), fails_quietly);
COMPART_WRAP(lzma, lzma_properties_size,     (out)(in(plain_filter)),                                   status);
COMPART_WRAP(lzma, lzma_properties_encode,   (in(plain_filter))(inout(computed(properties_size))),      status);
COMPART_WRAP(lzma, lzma_properties_decode,   (synced(inout(new_filter)))(allocator)(in(length_at(3)))(value), status);
COMPART_WRAP(lzma, lzma_filter_flags_size,   (out)(in(plain_filter)),                                   status);
COMPART_WRAP(lzma, lzma_filter_flags_encode, (in(plain_filter))(output(3, 2))(inout)(value),            status);
COMPART_WRAP(lzma, lzma_filter_flags_decode, (synced(inout(new_filter)))(allocator)(input(4, 3))(inout)(value), status);
COMPART_WRAP(lzma, lzma_str_to_filters,      (c_string)(out)(new_chain)(value)(allocator),              returns(constant(c_string)).fails_with_message());
COMPART_WRAP(lzma, lzma_str_from_filters,    (yields(owned(c_string)))(plain_chain<1>)(value)(allocator), status);
COMPART_WRAP(lzma, lzma_str_list_filters,    (yields(owned(c_string)))(value)(value)(allocator),        status);

COMPART_WRAP(lzma, lzma_stream_header_encode, (in(flags))(inout(fixed(LZMA_STREAM_HEADER_SIZE))), status);
COMPART_WRAP(lzma, lzma_stream_footer_encode, (in(flags))(inout(fixed(LZMA_STREAM_HEADER_SIZE))), status);
COMPART_WRAP(lzma, lzma_stream_header_decode, (out(flags))(in(fixed(LZMA_STREAM_HEADER_SIZE))),   status);
COMPART_WRAP(lzma, lzma_stream_footer_decode, (out(flags))(in(fixed(LZMA_STREAM_HEADER_SIZE))),   status);
COMPART_WRAP(lzma, lzma_stream_flags_compare, (in(flags))(in(flags)),                             status);

COMPART_WRAP(lzma, lzma_block_header_size,     (inout(plain_block)),                                     status);
COMPART_WRAP(lzma, lzma_block_header_encode,   (in(plain_block))(inout(computed(header_size))),          status);
COMPART_WRAP(lzma, lzma_block_header_decode,   (inout(new_block))(allocator)(in(computed(header_size))), status);
COMPART_WRAP(lzma, lzma_block_compressed_size, (inout(block_sizes))(value),                              status);
COMPART_WRAP(lzma, lzma_block_unpadded_size,   (in(block_sizes)),                                        fails_with(0));
COMPART_WRAP(lzma, lzma_block_total_size,      (in(block_sizes)),                                        fails_with(0));

COMPART_WRAP(lzma, lzma_index_init,              (allocator),                             returns(creates(index)).fails_with(nullptr));
COMPART_WRAP(lzma, lzma_index_dup,               (uses(index))(allocator),                returns(creates(index)).fails_with(nullptr));
COMPART_WRAP(lzma, lzma_index_end,               (destroys(index))(allocator),            fails_quietly);
COMPART_WRAP(lzma, lzma_index_append,            (uses(index))(allocator)(value)(value),  status);
COMPART_WRAP(lzma, lzma_index_cat,               (uses(index))(destroys(index).merged())(allocator), status);
COMPART_WRAP(lzma, lzma_index_stream_flags,      (uses(index))(in(flags)),                status);
COMPART_WRAP(lzma, lzma_index_stream_padding,    (uses(index))(value),                    status);
COMPART_WRAP(lzma, lzma_index_buffer_encode,     (uses(index))(output(3, 2))(inout)(value), status);
COMPART_WRAP(lzma, lzma_index_buffer_decode,     (yields(creates(index)))(inout)(allocator)(input(5, 4))(inout)(value), status);
COMPART_WRAP(lzma, lzma_index_memusage,          (value)(value), amount);
COMPART_WRAP(lzma, lzma_index_memused,           (uses(index)),  amount);
COMPART_WRAP(lzma, lzma_index_checks,            (uses(index)),  fails_with(0));
COMPART_WRAP(lzma, lzma_index_stream_count,      (uses(index)),  fails_with(0));
COMPART_WRAP(lzma, lzma_index_block_count,       (uses(index)),  fails_with(0));
COMPART_WRAP(lzma, lzma_index_size,              (uses(index)),  amount);
COMPART_WRAP(lzma, lzma_index_stream_size,       (uses(index)),  amount);
COMPART_WRAP(lzma, lzma_index_total_size,        (uses(index)),  amount);
COMPART_WRAP(lzma, lzma_index_file_size,         (uses(index)),  amount);
COMPART_WRAP(lzma, lzma_index_uncompressed_size, (uses(index)),  amount);
COMPART_WRAP(lzma, lzma_index_iter_init,         (synced(out(iterator)))(uses(index)), cannot_fail);
COMPART_WRAP(lzma, lzma_index_iter_rewind,       (synced(inout(iterator))),            cannot_fail);
COMPART_WRAP(lzma, lzma_index_iter_next,         (synced(inout(iterator)))(value),     fails_with(1));
COMPART_WRAP(lzma, lzma_index_iter_locate,       (synced(inout(iterator)))(value),     fails_with(1));

COMPART_WRAP(lzma, lzma_index_hash_init,   (uses(index_hash))(allocator),                 returns(creates(index_hash).or_resets()).fails_with(nullptr));
COMPART_WRAP(lzma, lzma_index_hash_end,    (destroys(index_hash))(allocator),             fails_quietly);
COMPART_WRAP(lzma, lzma_index_hash_append, (uses(index_hash))(value)(value),              status);
COMPART_WRAP(lzma, lzma_index_hash_decode, (uses(index_hash))(input(3, 2))(inout)(value), status);
COMPART_WRAP(lzma, lzma_index_hash_size,   (uses(index_hash)),                            amount);
// clang-format on
#endif
