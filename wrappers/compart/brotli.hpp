#pragma once

// All of <brotli/decode.h> and <brotli/encode.h>, behind the gate. They are two libraries, brotlidec and
// brotlienc.

#include <brotli/decode.h>
#include <brotli/encode.h>

#include <compart/wrap.hpp>

#ifndef COMPART_DETAIL_PLAIN
#pragma GCC visibility push(hidden)
namespace compart::detail::brotli {

// A caller goes by the size, and not by the result.
inline void take_nothing(const arguments& call, const char* /*message*/) { *call.get<std::size_t*>(1) = 0; }

}  // namespace compart::detail::brotli
#pragma GCC visibility pop

// clang-format off
#define COMPART_DETAIL_BROTLI(library, state_type)                                                                              \
  COMPART_HANDLE(library, state, state_type);                                                                                   \
  COMPART_CALLBACK(library, alloc_hook, brotli_alloc_func, (user_data)(value), returns(allocation(length_at(1))).fails_with(nullptr)); \
  COMPART_CALLBACK(library, free_hook,  brotli_free_func,  (user_data)(deallocation), cannot_fail)

// Of a stream whose first length is the parameter with this number.
#define COMPART_DETAIL_BROTLI_BUFFERS(first) \
  (inout)(through(in(length_at(first)).advancing()))(inout)(through(out(length_at(first + 2)).advancing()))(out)

// libbrotlicommon frees some of what the other two allocate.
COMPART_LIBRARY(brotlidec, "libbrotlidec.so.1", separates_user_data, shares_malloc);
COMPART_DETAIL_BROTLI(brotlidec, BrotliDecoderState);

COMPART_WRAP(brotlidec, BrotliDecoderCreateInstance,  (callback(alloc_hook))(callback(free_hook))(user_data.kept()), returns(creates(state)).fails_with(nullptr));
COMPART_WRAP(brotlidec, BrotliDecoderDestroyInstance, (destroys(state)),                fails_quietly);
COMPART_WRAP(brotlidec, BrotliDecoderSetParameter,    (uses(state))(value)(value),      fails_with(BROTLI_FALSE));
COMPART_WRAP(brotlidec, BrotliDecoderDecompress,      (value)(in(length_at(0)))(inout)(out(length_at(2)).used(length_at(2))), fails_with(BROTLI_DECODER_RESULT_ERROR));
COMPART_WRAP(brotlidec, BrotliDecoderDecompressStream, (uses(state))COMPART_DETAIL_BROTLI_BUFFERS(1), fails_with(BROTLI_DECODER_RESULT_ERROR));
COMPART_WRAP(brotlidec, BrotliDecoderTakeOutput,      (uses(state))(inout),             returns(borrowed(in(length_at(1))).until_next()).fails_with(nullptr).explained_by(detail::brotli::take_nothing));
COMPART_WRAP(brotlidec, BrotliDecoderHasMoreOutput,   (uses(state)),                    fails_with(BROTLI_FALSE));
COMPART_WRAP(brotlidec, BrotliDecoderIsUsed,          (uses(state)),                    fails_with(BROTLI_TRUE));
COMPART_WRAP(brotlidec, BrotliDecoderIsFinished,      (uses(state)),                    fails_with(BROTLI_FALSE));
COMPART_WRAP(brotlidec, BrotliDecoderGetErrorCode,    (uses(state)),                    fails_with(BROTLI_DECODER_ERROR_UNREACHABLE));
COMPART_WRAP(brotlidec, BrotliDecoderErrorString,     (value),                          returns(constant(c_string)).fails_with_message());
COMPART_WRAP(brotlidec, BrotliDecoderVersion,         (),                               cannot_fail);
#ifdef SHARED_BROTLI_MAX_COMPOUND_DICTS  // 1.1
COMPART_CALLBACK(brotlidec, on_metadata_start, brotli_decoder_metadata_start_func, (user_data)(value),                    cannot_fail);
COMPART_CALLBACK(brotlidec, on_metadata,       brotli_decoder_metadata_chunk_func, (user_data)(in(length_at(2)))(value), cannot_fail);
COMPART_WRAP(brotlidec, BrotliDecoderSetMetadataCallbacks, (uses(state))(callback(on_metadata_start))(callback(on_metadata))(user_data.kept()), fails_quietly);
COMPART_WRAP(brotlidec, BrotliDecoderAttachDictionary, (uses(state))(value)(value)(in(length_at(2)).kept_for(3)), fails_with(BROTLI_FALSE));
#endif

COMPART_LIBRARY(brotlienc, "libbrotlienc.so.1", separates_user_data, shares_malloc);
COMPART_DETAIL_BROTLI(brotlienc, BrotliEncoderState);

COMPART_WRAP(brotlienc, BrotliEncoderCreateInstance,  (callback(alloc_hook))(callback(free_hook))(user_data.kept()), returns(creates(state)).fails_with(nullptr));
COMPART_WRAP(brotlienc, BrotliEncoderDestroyInstance, (destroys(state)),                fails_quietly);
COMPART_WRAP(brotlienc, BrotliEncoderSetParameter,    (uses(state))(value)(value),      fails_with(BROTLI_FALSE));
COMPART_WRAP(brotlienc, BrotliEncoderMaxCompressedSize, (value),                        fails_with(0));
COMPART_WRAP(brotlienc, BrotliEncoderCompress,        (value)(value)(value)(value)(in(length_at(3)))(inout)(out(length_at(5)).used(length_at(5))), fails_with(BROTLI_FALSE));
COMPART_WRAP(brotlienc, BrotliEncoderCompressStream,  (uses(state))(value)COMPART_DETAIL_BROTLI_BUFFERS(2), fails_with(BROTLI_FALSE));
COMPART_WRAP(brotlienc, BrotliEncoderTakeOutput,      (uses(state))(inout),             returns(borrowed(in(length_at(1))).until_next()).fails_with(nullptr).explained_by(detail::brotli::take_nothing));
COMPART_WRAP(brotlienc, BrotliEncoderIsFinished,      (uses(state)),                    fails_with(BROTLI_FALSE));
COMPART_WRAP(brotlienc, BrotliEncoderHasMoreOutput,   (uses(state)),                    fails_with(BROTLI_FALSE));
COMPART_WRAP(brotlienc, BrotliEncoderVersion,         (),                               cannot_fail);
#ifdef SHARED_BROTLI_MAX_COMPOUND_DICTS
COMPART_HANDLE(brotlienc, dictionary, BrotliEncoderPreparedDictionary);
COMPART_WRAP(brotlienc, BrotliEncoderPrepareDictionary, (value)(value)(in(length_at(1)).kept())(value)(callback(alloc_hook))(callback(free_hook))(user_data.kept()), returns(creates(dictionary)).fails_with(nullptr));
COMPART_WRAP(brotlienc, BrotliEncoderDestroyPreparedDictionary, (destroys(dictionary)), fails_quietly);
COMPART_WRAP(brotlienc, BrotliEncoderAttachPreparedDictionary, (uses(state))(uses(dictionary).kept()), fails_with(BROTLI_FALSE));
#endif

#undef COMPART_DETAIL_BROTLI_BUFFERS
#undef COMPART_DETAIL_BROTLI
// clang-format on
#endif
