#pragma once

// <zstd.h>, <zstd_errors.h> and <zdict.h> behind the gate, but for some experimental functions. Those take
// structs by value, work in the caller's memory, or go back to the buffers of earlier calls.

// Every file gets the same gates, whichever part of the header it asked for.
#ifdef ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>
#else
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>
#undef ZSTD_STATIC_LINKING_ONLY
#endif
#ifdef ZDICT_STATIC_LINKING_ONLY
#include <zdict.h>
#else
#define ZDICT_STATIC_LINKING_ONLY
#include <zdict.h>
#undef ZDICT_STATIC_LINKING_ONLY
#endif
#include <zstd_errors.h>

#include <compart/wrap.hpp>

#ifdef COMPART_DETAIL_PLAIN
// Calls go straight to the library.
#elif ZSTD_VERSION_NUMBER < 10500
#error "compart needs zstd 1.5.0 or later"
#else
#include <compart/added.hpp>

// A preload library meets newer versions than it was built with.
#if defined(COMPART_DETAIL_PRELOAD) && ZSTD_VERSION_NUMBER < 10507
extern "C" std::size_t ZSTD_compressSequencesAndLiterals(ZSTD_CCtx*, void*, std::size_t, const ZSTD_Sequence*,
                                                         std::size_t, const void*, std::size_t, std::size_t,
                                                         std::size_t);
#endif
#if defined(COMPART_DETAIL_PRELOAD) && ZSTD_VERSION_NUMBER >= 10504 && ZSTD_VERSION_NUMBER < 10506
extern "C" void ZSTD_CCtxParams_registerSequenceProducer(ZSTD_CCtx_params*, void*, ZSTD_sequenceProducer_F*);
#endif

// clang-format off
COMPART_LIBRARY(zstd, "libzstd.so.1", version_from("ZSTD_versionString"), keeps_own_heap);

COMPART_DETAIL_ADDS_TYPES(zstd);
COMPART_HANDLE(zstd, cctx,   ZSTD_CCtx);
COMPART_HANDLE(zstd, dctx,   ZSTD_DCtx);
COMPART_HANDLE(zstd, cdict,  ZSTD_CDict, remade_from_arguments);
COMPART_HANDLE(zstd, ddict,  ZSTD_DDict, remade_from_arguments);
COMPART_HANDLE(zstd, params, ZSTD_CCtx_params);
COMPART_HANDLE(zstd, pool,   ZSTD_threadPool, remade_from_arguments);

COMPART_STRUCT(zstd, input,  ZSTD_inBuffer,  (src, in(length_at(size)).from_position(pos))  (size, value) (pos, value));
COMPART_STRUCT(zstd, output, ZSTD_outBuffer, (dst, out(length_at(size)).from_position(pos)) (size, value) (pos, value));
COMPART_STRUCT(zstd, bounds, ZSTD_bounds,    (error, value) (lowerBound, value) (upperBound, value));
COMPART_STRUCT(zstd_added, sequence, ZSTD_Sequence, (offset, value) (litLength, value) (matchLength, value) (rep, value));

namespace compart::words::library_zstd {

// A size, or an error code negated.
constexpr auto error(ZSTD_ErrorCode code) { return std::size_t{0} - code; }
constexpr auto or_error(ZSTD_ErrorCode code) { return fails_with(error(code)).errors_from(error(ZSTD_error_maxCode) + 1); }
inline constexpr auto encodes = or_error(ZSTD_error_GENERIC);
inline constexpr auto decodes = or_error(ZSTD_error_corruption_detected);

// With these parameters zstd goes on using a stream's buffers after the call: 1 on, 0 off, -1 another one.
inline int stable_to_compress(const arguments& call) {
  const auto parameter = call.get<int>(1);
  return (parameter == ZSTD_c_stableInBuffer || parameter == ZSTD_c_stableOutBuffer) && call.get<int>(2) != 0 ? 1 : -1;
}
inline int stable_to_decompress(const arguments& call) {
  return call.get<int>(1) == ZSTD_d_stableOutBuffer ? static_cast<int>(call.get<int>(2) != 0) : -1;
}
inline int stable_after_reset(const arguments& call) { return call.get<int>(1) == ZSTD_reset_session_only ? -1 : 0; }
inline int stable_no_more(const arguments& /*call*/) { return 0; }

// The samples lie end to end. Their sizes and their number are the next two arguments.
template <std::size_t Samples>
std::size_t samples_size(const arguments& call) {
  const auto* sizes = call.get<const std::size_t*>(Samples + 1);
  std::size_t total = 0;
  for (unsigned index = 0; sizes != nullptr && index < call.get<unsigned>(Samples + 2); ++index)
    total += std::min(sizes[index], unknown_length - 1 - total);
  return total;
}

}

// Information
COMPART_WRAP(zstd, ZSTD_versionNumber,    (),      cannot_fail);
COMPART_WRAP(zstd, ZSTD_versionString,    (),      returns(constant(c_string)));
COMPART_WRAP(zstd, ZSTD_isError,          (value), cannot_fail);
COMPART_WRAP(zstd, ZSTD_getErrorCode,     (value), cannot_fail);
COMPART_WRAP(zstd, ZSTD_getErrorName,     (value), returns(constant(c_string)));
COMPART_WRAP(zstd, ZSTD_getErrorString,   (value), returns(constant(c_string)));
COMPART_WRAP(zstd, ZSTD_minCLevel,        (),      cannot_fail);
COMPART_WRAP(zstd, ZSTD_maxCLevel,        (),      cannot_fail);
COMPART_WRAP(zstd, ZSTD_defaultCLevel,    (),      cannot_fail);
COMPART_WRAP(zstd, ZSTD_compressBound,    (value), cannot_fail);
COMPART_WRAP(zstd, ZSTD_CStreamInSize,    (),      cannot_fail);
COMPART_WRAP(zstd, ZSTD_CStreamOutSize,   (),      cannot_fail);
COMPART_WRAP(zstd, ZSTD_DStreamInSize,    (),      cannot_fail);
COMPART_WRAP(zstd, ZSTD_DStreamOutSize,   (),      cannot_fail);
COMPART_WRAP(zstd, ZSTD_cParam_getBounds, (value), returns(value.of(bounds)));
COMPART_WRAP(zstd, ZSTD_dParam_getBounds, (value), returns(value.of(bounds)));

// Looking at frames and dictionaries
COMPART_WRAP(zstd, ZSTD_getFrameContentSize,     (in(length_at(1)))(value),              fails_with(ZSTD_CONTENTSIZE_ERROR));
COMPART_WRAP(zstd, ZSTD_getDecompressedSize,     (in(length_at(1)))(value),              fails_with(0));
COMPART_WRAP(zstd, ZSTD_findFrameCompressedSize, (in(length_at(1)).used(result))(value), decodes);
COMPART_WRAP(zstd, ZSTD_getDictID_fromDict,      (in(length_at(1)))(value),              fails_with(0));
COMPART_WRAP(zstd, ZSTD_getDictID_fromFrame,     (in(length_at(1)))(value),              fails_with(0));
COMPART_WRAP(zstd, ZSTD_getDictID_fromCDict,     (uses(cdict)),                          fails_with(0));
COMPART_WRAP(zstd, ZSTD_getDictID_fromDDict,     (uses(ddict)),                          fails_with(0));

// Whole buffers
COMPART_WRAP(zstd, ZSTD_compress,              (out(length_at(1)).used(result))(value)(in(length_at(3)))(value)(value),                                       encodes);
COMPART_WRAP(zstd, ZSTD_compressCCtx,          (uses(cctx))(out(length_at(2)).used(result))(value)(in(length_at(4)))(value)(value),                           encodes);
COMPART_WRAP(zstd, ZSTD_compress2,             (uses(cctx))(out(length_at(2)).used(result))(value)(in(length_at(4)))(value),                                  encodes);
COMPART_WRAP(zstd, ZSTD_compress_usingDict,    (uses(cctx))(out(length_at(2)).used(result))(value)(in(length_at(4)))(value)(in(length_at(6)))(value)(value), encodes);
COMPART_WRAP(zstd, ZSTD_compress_usingCDict,   (uses(cctx))(out(length_at(2)).used(result))(value)(in(length_at(4)))(value)(uses(cdict)),                     encodes);
COMPART_WRAP(zstd, ZSTD_decompress,            (out(length_at(1)).used(result))(value)(in(length_at(3)))(value),                                              decodes);
COMPART_WRAP(zstd, ZSTD_decompressDCtx,        (uses(dctx))(out(length_at(2)).used(result))(value)(in(length_at(4)))(value),                                  decodes);
COMPART_WRAP(zstd, ZSTD_decompress_usingDict,  (uses(dctx))(out(length_at(2)).used(result))(value)(in(length_at(4)))(value)(in(length_at(6)))(value),         decodes);
COMPART_WRAP(zstd, ZSTD_decompress_usingDDict, (uses(dctx))(out(length_at(2)).used(result))(value)(in(length_at(4)))(value)(uses(ddict)),                     decodes);

// Compressing contexts
COMPART_WRAP(zstd, ZSTD_createCCtx,             (),                                                            returns(creates(cctx)).fails_with(nullptr));
COMPART_WRAP(zstd, ZSTD_createCStream,          (),                                                            returns(creates(cctx)).fails_with(nullptr));
COMPART_WRAP(zstd, ZSTD_initCStream,            (resets(cctx))(value),                                         encodes);
COMPART_WRAP(zstd, ZSTD_CCtx_reset,             (resets(cctx).pins_buffers_if(stable_after_reset))(value),     encodes);
COMPART_WRAP(zstd, ZSTD_CCtx_setParameter,      (uses(cctx).pins_buffers_if(stable_to_compress))(value)(value), encodes);
COMPART_WRAP(zstd, ZSTD_CCtx_setPledgedSrcSize, (uses(cctx))(value),                                           encodes);
COMPART_WRAP(zstd, ZSTD_CCtx_loadDictionary,    (uses(cctx))(in(length_at(2)))(value),                         encodes);
COMPART_WRAP(zstd, ZSTD_CCtx_refPrefix,         (uses(cctx))(in(length_at(2)).kept())(value),                  encodes);
COMPART_WRAP(zstd, ZSTD_CCtx_refCDict,          (uses(cctx))(uses(cdict).kept()),                              encodes);
COMPART_WRAP(zstd, ZSTD_compressStream,         (uses(cctx))(inout(output))(inout(input)),                     encodes);
COMPART_WRAP(zstd, ZSTD_compressStream2,        (uses(cctx))(inout(output))(inout(input))(value),              encodes);
COMPART_WRAP(zstd, ZSTD_flushStream,            (uses(cctx))(inout(output)),                                   encodes);
COMPART_WRAP(zstd, ZSTD_endStream,              (uses(cctx))(inout(output)),                                   encodes);
COMPART_WRAP(zstd, ZSTD_sizeof_CCtx,            (uses(cctx)),                                                  fails_with(0));
COMPART_WRAP(zstd, ZSTD_sizeof_CStream,         (uses(cctx)),                                                  fails_with(0));
COMPART_WRAP(zstd, ZSTD_freeCCtx,               (destroys(cctx)),                                              fails_with(0));
COMPART_WRAP(zstd, ZSTD_freeCStream,            (destroys(cctx)),                                              fails_with(0));

// Decompressing contexts
COMPART_WRAP(zstd, ZSTD_createDCtx,          (),                                                               returns(creates(dctx)).fails_with(nullptr));
COMPART_WRAP(zstd, ZSTD_createDStream,       (),                                                               returns(creates(dctx)).fails_with(nullptr));
COMPART_WRAP(zstd, ZSTD_initDStream,         (resets(dctx)),                                                   decodes);
COMPART_WRAP(zstd, ZSTD_DCtx_reset,          (resets(dctx).pins_buffers_if(stable_after_reset))(value),        decodes);
COMPART_WRAP(zstd, ZSTD_DCtx_setParameter,   (uses(dctx).pins_buffers_if(stable_to_decompress))(value)(value), decodes);
COMPART_WRAP(zstd, ZSTD_DCtx_loadDictionary, (uses(dctx))(in(length_at(2)))(value),                            decodes);
COMPART_WRAP(zstd, ZSTD_DCtx_refPrefix,      (uses(dctx))(in(length_at(2)).kept())(value),                     decodes);
COMPART_WRAP(zstd, ZSTD_DCtx_refDDict,       (uses(dctx))(uses(ddict).kept()),                                 decodes);
COMPART_WRAP(zstd, ZSTD_decompressStream,    (uses(dctx))(inout(output))(inout(input)),                        decodes);
COMPART_WRAP(zstd, ZSTD_sizeof_DCtx,         (uses(dctx)),                                                     fails_with(0));
COMPART_WRAP(zstd, ZSTD_sizeof_DStream,      (uses(dctx)),                                                     fails_with(0));
COMPART_WRAP(zstd, ZSTD_freeDCtx,            (destroys(dctx)),                                                 fails_with(0));
COMPART_WRAP(zstd, ZSTD_freeDStream,         (destroys(dctx)),                                                 fails_with(0));

// Digested dictionaries
COMPART_WRAP(zstd, ZSTD_createCDict,  (in(length_at(1)))(value)(value), returns(creates(cdict)).fails_with(nullptr));
COMPART_WRAP(zstd, ZSTD_createDDict,  (in(length_at(1)))(value),        returns(creates(ddict)).fails_with(nullptr));
COMPART_WRAP(zstd, ZSTD_sizeof_CDict, (uses(cdict)),                    fails_with(0));
COMPART_WRAP(zstd, ZSTD_sizeof_DDict, (uses(ddict)),                    fails_with(0));
COMPART_WRAP(zstd, ZSTD_freeCDict,    (destroys(cdict)),                fails_with(0));
COMPART_WRAP(zstd, ZSTD_freeDDict,    (destroys(ddict)),                fails_with(0));

// Experimental
COMPART_WRAP(zstd, ZSTD_decompressBound,                     (in(length_at(1)))(value),             fails_with(ZSTD_CONTENTSIZE_ERROR));
COMPART_WRAP(zstd, ZSTD_estimateDStreamSize_fromFrame,       (in(length_at(1)))(value),             decodes);
COMPART_WRAP(zstd, ZSTD_estimateCStreamSize_usingCCtxParams, (uses(params)),                        encodes);
COMPART_WRAP(zstd, ZSTD_createCCtxParams,                    (),                                    returns(creates(params)).fails_with(nullptr));
COMPART_WRAP(zstd, ZSTD_CCtxParams_setParameter,             (uses(params).pins_buffers_if(stable_to_compress))(value)(value), encodes);
COMPART_WRAP(zstd, ZSTD_CCtx_setParametersUsingCCtxParams,   (uses(cctx).copy_of(1))(uses(params)), encodes);
COMPART_WRAP(zstd, ZSTD_freeCCtxParams,                      (destroys(params)),                    fails_with(0));
COMPART_WRAP(zstd, ZSTD_createThreadPool,                    (value),                               returns(creates(pool)).fails_with(nullptr));
COMPART_WRAP(zstd, ZSTD_CCtx_refThreadPool,                  (uses(cctx))(uses(pool).kept()),       encodes);
COMPART_WRAP(zstd, ZSTD_freeThreadPool,                      (destroys(pool)),                      fails_quietly);

// Experimental: frames and sizes
COMPART_WRAP(zstd, ZSTD_isFrame,                          (in(length_at(1)))(value), fails_with(0));
COMPART_WRAP(zstd, ZSTD_frameHeaderSize,                  (in(length_at(1)))(value), decodes);
COMPART_WRAP(zstd, ZSTD_findDecompressedSize,             (in(length_at(1)))(value), fails_with(ZSTD_CONTENTSIZE_ERROR));
COMPART_WRAP(zstd, ZSTD_writeSkippableFrame,              (out(length_at(1)).used(result))(value)(in(length_at(3)))(value)(value), encodes);
COMPART_WRAP(zstd, ZSTD_estimateCCtxSize,                 (value), encodes);
COMPART_WRAP(zstd, ZSTD_estimateCCtxSize_usingCCtxParams, (uses(params)), encodes);
COMPART_WRAP(zstd, ZSTD_estimateCStreamSize,              (value), encodes);
COMPART_WRAP(zstd, ZSTD_estimateCDictSize,                (value)(value), encodes);
COMPART_WRAP(zstd, ZSTD_estimateDCtxSize,                 (), decodes);
COMPART_WRAP(zstd, ZSTD_estimateDStreamSize,              (value), decodes);
COMPART_WRAP(zstd, ZSTD_estimateDDictSize,                (value)(value), decodes);
COMPART_WRAP(zstd, ZSTD_decodingBufferSize_min,           (value)(value), decodes);
#if ZSTD_VERSION_NUMBER >= 10504
COMPART_WRAP(zstd, ZSTD_isSkippableFrame,                 (in(length_at(1)))(value), fails_with(0));
COMPART_WRAP(zstd, ZSTD_readSkippableFrame,               (out(length_at(1)).used(result))(value)(inout)(in(length_at(4)))(value), decodes);
COMPART_WRAP(zstd, ZSTD_decompressionMargin,              (in(length_at(1)))(value), decodes);
#endif

// Experimental: parameters and older ways to begin a stream
COMPART_WRAP(zstd, ZSTD_CCtx_getParameter,       (uses(cctx))(value)(inout), encodes);
COMPART_WRAP(zstd, ZSTD_CCtxParams_getParameter, (uses(params))(value)(inout), encodes);
COMPART_WRAP(zstd, ZSTD_CCtxParams_reset,        (resets(params).pins_buffers_if(stable_no_more)), encodes);
COMPART_WRAP(zstd, ZSTD_CCtxParams_init,         (resets(params).pins_buffers_if(stable_no_more))(value), encodes);
COMPART_WRAP(zstd, ZSTD_DCtx_getParameter,       (uses(dctx))(value)(inout), decodes);
COMPART_WRAP(zstd, ZSTD_DCtx_setFormat,          (uses(dctx))(value), decodes);
COMPART_WRAP(zstd, ZSTD_DCtx_setMaxWindowSize,   (uses(dctx))(value), decodes);
COMPART_WRAP(zstd, ZSTD_initCStream_srcSize,     (resets(cctx))(value)(value), encodes);
COMPART_WRAP(zstd, ZSTD_initCStream_usingDict,   (resets(cctx))(in(length_at(2)))(value)(value), encodes);
COMPART_WRAP(zstd, ZSTD_initCStream_usingCDict,  (resets(cctx))(uses(cdict).kept()), encodes);
COMPART_WRAP(zstd, ZSTD_resetCStream,            (resets(cctx))(value), encodes);
COMPART_WRAP(zstd, ZSTD_toFlushNow,              (uses(cctx)), fails_with(0));
COMPART_WRAP(zstd, ZSTD_initDStream_usingDict,   (resets(dctx))(in(length_at(2)))(value), decodes);
COMPART_WRAP(zstd, ZSTD_initDStream_usingDDict,  (resets(dctx))(uses(ddict).kept()), decodes);
COMPART_WRAP(zstd, ZSTD_resetDStream,            (resets(dctx)), decodes);

// Experimental: dictionaries that zstd may not copy
COMPART_WRAP(zstd, ZSTD_createCDict_byReference,         (in(length_at(1)).kept())(value)(value), returns(creates(cdict)).fails_with(nullptr));
COMPART_WRAP(zstd, ZSTD_createDDict_byReference,         (in(length_at(1)).kept())(value), returns(creates(ddict)).fails_with(nullptr));
COMPART_WRAP(zstd, ZSTD_CCtx_loadDictionary_byReference, (uses(cctx))(in(length_at(2)).kept())(value), encodes);
COMPART_WRAP(zstd, ZSTD_CCtx_loadDictionary_advanced,    (uses(cctx))(in(length_at(2)).kept())(value)(value)(value), encodes);
COMPART_WRAP(zstd, ZSTD_CCtx_refPrefix_advanced,         (uses(cctx))(in(length_at(2)).kept())(value)(value), encodes);
COMPART_WRAP(zstd, ZSTD_DCtx_loadDictionary_byReference, (uses(dctx))(in(length_at(2)).kept())(value), decodes);
COMPART_WRAP(zstd, ZSTD_DCtx_loadDictionary_advanced,    (uses(dctx))(in(length_at(2)).kept())(value)(value)(value), decodes);
COMPART_WRAP(zstd, ZSTD_DCtx_refPrefix_advanced,         (uses(dctx))(in(length_at(2)).kept())(value)(value), decodes);

// Experimental: sequences
// The context goes on collecting sequences in its later calls.
COMPART_WRAP(zstd, ZSTD_generateSequences,                   (uses(cctx))(out(length_at(2)).of(sequence).used(result).kept())(value)(in(length_at(4)))(value), encodes);
COMPART_WRAP(zstd, ZSTD_mergeBlockDelimiters,                (inout(length_at(1)).of(sequence))(value), encodes);
COMPART_WRAP(zstd, ZSTD_compressSequences,                   (uses(cctx))(out(length_at(2)).used(result))(value)(in(length_at(4)).of(sequence))(value)(in(length_at(6)))(value), encodes);
#if ZSTD_VERSION_NUMBER >= 10507 || defined(COMPART_DETAIL_PRELOAD)
COMPART_WRAP(zstd, ZSTD_compressSequencesAndLiterals,        (uses(cctx))(out(length_at(2)).used(result))(value)(in(length_at(4)).of(sequence))(value)(in(length_at(7)))(value)(value)(value), encodes);
#endif
#if ZSTD_VERSION_NUMBER >= 10504
COMPART_CALLBACK(zstd_added, producer, ZSTD_sequenceProducer_F,
  (user_data)(out(length_at(2)).of(sequence).used(result))(value)(in(length_at(4)))(value)(in(length_at(6)))(value)(value)(value), fails_with(SIZE_MAX));
COMPART_WRAP(zstd, ZSTD_sequenceBound,                       (value), cannot_fail);
COMPART_WRAP(zstd, ZSTD_registerSequenceProducer,            (uses(cctx))(user_data.kept())(callback(producer)), fails_quietly);
#if ZSTD_VERSION_NUMBER >= 10506 || defined(COMPART_DETAIL_PRELOAD)
COMPART_WRAP(zstd, ZSTD_CCtxParams_registerSequenceProducer, (uses(params))(user_data.kept())(callback(producer)), fails_quietly);
#endif
#endif

// Training dictionaries
COMPART_WRAP(zstd, ZDICT_trainFromBuffer,                   (out(length_at(1)).used(result))(value)(in(computed(samples_size<2>)))(in(length_at(4)))(value), encodes);
COMPART_WRAP(zstd, ZDICT_getDictID,                         (in(length_at(1)))(value), fails_with(0));
COMPART_WRAP(zstd, ZDICT_getDictHeaderSize,                 (in(length_at(1)))(value), decodes);
COMPART_WRAP(zstd, ZDICT_isError,                           (value), cannot_fail);
COMPART_WRAP(zstd, ZDICT_getErrorName,                      (value), returns(constant(c_string)));
// An older zdict.h cannot be included again for its experimental part.
#ifdef ZSTD_ZDICT_H_STATIC
COMPART_STRUCT(zstd_added, cover, ZDICT_cover_params_t,
  (k, value) (d, value) (steps, value) (nbThreads, value) (splitPoint, value) (shrinkDict, value) (shrinkDictMaxRegression, value) (zParams, value));
COMPART_STRUCT(zstd_added, fast_cover, ZDICT_fastCover_params_t,
  (k, value) (d, value) (f, value) (steps, value) (nbThreads, value) (splitPoint, value) (accel, value)
  (shrinkDict, value) (shrinkDictMaxRegression, value) (zParams, value));
COMPART_WRAP(zstd, ZDICT_optimizeTrainFromBuffer_cover,     (out(length_at(1)).used(result))(value)(in(computed(samples_size<2>)))(in(length_at(4)))(value)(inout(cover)), encodes);
COMPART_WRAP(zstd, ZDICT_optimizeTrainFromBuffer_fastCover, (out(length_at(1)).used(result))(value)(in(computed(samples_size<2>)))(in(length_at(4)))(value)(inout(fast_cover)), encodes);
COMPART_WRAP(zstd, ZDICT_addEntropyTablesFromBuffer,        (inout(length_at(2)))(value)(value)(in(computed(samples_size<3>)))(in(length_at(5)))(value), encodes);
#endif
// clang-format on

#define COMPART_DETAIL_HAS_ZSTD
#endif
