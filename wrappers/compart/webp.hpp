#pragma once

// All of <webp/decode.h> and <webp/encode.h>, behind the gate.

#include <webp/decode.h>
#include <webp/encode.h>

#include <compart/synced.hpp>

#ifndef COMPART_DETAIL_PLAIN
#include <compart/webp/lengths.hpp>

// No installed header declares these, but libwebpdemux and libwebpmux call them.
extern "C" {
void* WebPSafeMalloc(std::uint64_t, std::size_t);
void* WebPSafeCalloc(std::uint64_t, std::size_t);
void WebPSafeFree(void*);
int VP8GetInfo(const std::uint8_t*, std::size_t, std::size_t, int*, int*);
int VP8LGetInfo(const std::uint8_t*, std::size_t, int*, int*, int*);
int VP8LCheckSignature(const std::uint8_t*, std::size_t);
void WebPCopyPixels(const WebPPicture*, WebPPicture*);
int WebPGetColorPalette(const WebPPicture*, std::uint32_t*);
}

// clang-format off
// A struct's planes point into a block that the application frees, so that block cannot move to another heap.
COMPART_LIBRARY(webp, "libwebp.so.7", shares_malloc);

namespace compart::words::library_webp {
using namespace detail::webp;
inline constexpr auto measure = out.even_if_null();
inline constexpr auto data = in(length_at(1));
inline constexpr auto status = fails_with(VP8_STATUS_BITSTREAM_ERROR).errors_except<VP8_STATUS_OK, VP8_STATUS_SUSPENDED>();
inline constexpr auto succeeds = fails_with(0);
using alone = buffer_at<0>;
using in_config = buffer_at<offsetof(WebPDecoderConfig, output)>;
// How a description treats a buffer's block and planes: in one call, over several, and not at all.
constexpr detail::shape at_once(detail::shape what, bool is_block) { return is_block ? owned(what) : what; }
constexpr detail::shape bit_by_bit(detail::shape what, bool is_block) { return is_block ? synced(what).given_away() : synced(what); }
constexpr detail::shape shown(detail::shape what, bool /*is_block*/) { return synced(what); }
constexpr detail::shape only_freed(detail::shape /*what*/, bool is_block) { return is_block ? deallocation : opaque; }
}

#define COMPART_DETAIL_PLANE(in, how, at, plane) \
  ((plane, in u.YUVA.plane), how(inout(computed(at::yuva<&WebPYUVABuffer::plane##_size, &WebPYUVABuffer::plane##_stride>)), false).only_if(at::is_yuv))
// The block comes first, since the planes may point into it.
#define COMPART_DETAIL_BUFFER(name, type, in, how, at)                                                                  \
  COMPART_STRUCT(webp, name, type,                                                                                      \
    ((block, in private_memory), how(inout(computed(at::block)), true).only_if(at::is_own))                             \
    ((rgba, in u.RGBA.rgba), how(inout(computed(at::rgba)), false).only_if(at::is_rgb))                                 \
    ((stride, in u.RGBA.stride), value.only_if(at::is_rgb)) ((size, in u.RGBA.size), value.only_if(at::is_rgb))         \
    COMPART_DETAIL_PLANE(in, how, at, y) COMPART_DETAIL_PLANE(in, how, at, u) COMPART_DETAIL_PLANE(in, how, at, v) COMPART_DETAIL_PLANE(in, how, at, a) \
    ((y_stride, in u.YUVA.y_stride), value) ((u_stride, in u.YUVA.u_stride), value) ((v_stride, in u.YUVA.v_stride), value) ((a_stride, in u.YUVA.a_stride), value) \
    ((y_size, in u.YUVA.y_size), value) ((u_size, in u.YUVA.u_size), value) ((v_size, in u.YUVA.v_size), value) ((a_size, in u.YUVA.a_size), value))
COMPART_DETAIL_BUFFER(buffer,         WebPDecBuffer,     ,        at_once,    alone);
COMPART_DETAIL_BUFFER(growing_buffer, WebPDecBuffer,     ,        bit_by_bit, alone);
COMPART_DETAIL_BUFFER(shown_buffer,   WebPDecBuffer,     ,        shown,      alone);
COMPART_DETAIL_BUFFER(old_buffer,     WebPDecBuffer,     ,        only_freed, alone);
COMPART_DETAIL_BUFFER(job,            WebPDecoderConfig, output., at_once,    in_config);
COMPART_DETAIL_BUFFER(growing_job,    WebPDecoderConfig, output., bit_by_bit, in_config);
#undef COMPART_DETAIL_BUFFER
#undef COMPART_DETAIL_PLANE

COMPART_STRUCT(webp, features, WebPBitstreamFeatures, (width, value));
COMPART_HANDLE(webp, decoder, WebPIDecoder);

COMPART_WRAP(webp, WebPGetDecoderVersion, (),             cannot_fail);
COMPART_WRAP(webp, WebPGetEncoderVersion, (),             cannot_fail);
COMPART_WRAP(webp, WebPMalloc,            (value),        returns(owned(out(length_at(0)).uninitialised())).fails_with(nullptr));
COMPART_WRAP(webp, WebPSafeMalloc,        (value)(value), returns(owned(out(product(0, 1)).uninitialised())).fails_with(nullptr));
COMPART_WRAP(webp, WebPSafeCalloc,        (value)(value), returns(owned(in(product(0, 1)))).fails_with(nullptr));
COMPART_WRAP(webp, WebPFree,              (deallocation), cannot_fail);
COMPART_WRAP(webp, WebPSafeFree,          (deallocation), cannot_fail);

COMPART_WRAP(webp, WebPGetInfo,             (data)(value)(out)(out),             succeeds);
COMPART_WRAP(webp, VP8GetInfo,              (data)(value)(value)(out)(out),      succeeds);
COMPART_WRAP(webp, VP8LGetInfo,             (data)(value)(out)(out)(out),        succeeds);
COMPART_WRAP(webp, VP8LCheckSignature,      (data)(value),                       succeeds);
COMPART_WRAP(webp, WebPGetFeaturesInternal, (data)(value)(out(features))(value), status);

#define COMPART_DETAIL_DECODE(order, channels)                                                                                           \
  COMPART_WRAP(webp, WebPDecode##order,       (data)(value)(measure)(measure), returns(owned(in(computed(decoded<channels>)))).fails_with(nullptr)); \
  COMPART_WRAP(webp, WebPDecode##order##Into, (data)(value)(inout(length_at(3)))(value)(value), returns(borrowed(in(fixed(1))).as_passed()).fails_with(nullptr))
COMPART_DETAIL_DECODE(RGBA, 4);
COMPART_DETAIL_DECODE(ARGB, 4);
COMPART_DETAIL_DECODE(BGRA, 4);
COMPART_DETAIL_DECODE(RGB, 3);
COMPART_DETAIL_DECODE(BGR, 3);
#undef COMPART_DETAIL_DECODE

namespace compart::words::library_webp {
inline constexpr auto chroma_of_result = yields(borrowed(in(computed(decoded_chroma))).as_passed());
constexpr detail::shape filled(std::uint8_t size) { return synced(inout(length_at(size))).kept(); }
template <std::size_t Stride, bool IsChroma>
inline constexpr auto plane_so_far = synced(inout(computed(decoded_so_far<Stride, 6, IsChroma>))).kept();
}

COMPART_WRAP(webp, WebPDecodeYUV, (data)(value)(measure)(measure)(chroma_of_result)(chroma_of_result)(measure)(measure),
             returns(owned(in(computed(decoded_yuv)))).fails_with(nullptr));
COMPART_WRAP(webp, WebPDecodeYUVInto, (data)(value)(inout(length_at(3)))(value)(value)(inout(length_at(6)))(value)(value)(inout(length_at(9)))(value)(value),
             returns(borrowed(in(fixed(1))).as_passed()).fails_with(nullptr));

COMPART_WRAP(webp, WebPInitDecBufferInternal,     (out(buffer))(value),      succeeds);
COMPART_WRAP(webp, WebPInitDecoderConfigInternal, (out(job))(value),         succeeds);
COMPART_WRAP(webp, WebPDecode,                    (data)(value)(inout(job)), fails_with(VP8_STATUS_BITSTREAM_ERROR).errors_except<VP8_STATUS_OK>());
COMPART_WRAP(webp, WebPFreeDecBuffer,             (inout(old_buffer)),       cannot_fail);

COMPART_WRAP(webp, WebPINewDecoder, (synced(inout(growing_buffer)).kept()),            returns(creates(decoder)).fails_with(nullptr));
COMPART_WRAP(webp, WebPIDecode,     (data)(value)(synced(inout(growing_job)).kept()),  returns(creates(decoder)).fails_with(nullptr));
COMPART_WRAP(webp, WebPINewRGB,     (value)(filled(2))(value)(value),                  returns(creates(decoder)).fails_with(nullptr));
COMPART_WRAP(webp, WebPINewYUV,     (filled(1))(value)(value)(filled(4))(value)(value)(filled(7))(value)(value), returns(creates(decoder)).fails_with(nullptr));
COMPART_WRAP(webp, WebPINewYUVA,    (filled(1))(value)(value)(filled(4))(value)(value)(filled(7))(value)(value)(filled(10))(value)(value), returns(creates(decoder)).fails_with(nullptr));
COMPART_WRAP(webp, WebPIDelete,     (destroys(decoder)),                                       fails_quietly);
COMPART_WRAP(webp, WebPIAppend,     (uses(decoder).streaming(inout))(in(length_at(2)))(value), status);
COMPART_WRAP(webp, WebPIUpdate,     (uses(decoder).streaming(inout))(in(length_at(2)))(value), status);
COMPART_WRAP(webp, WebPIDecGetRGB,  (uses(decoder))(out)(out)(measure)(measure), returns(synced(inout(computed(decoded_so_far<4, 3>))).kept()).fails_with(nullptr));
COMPART_WRAP(webp, WebPIDecGetYUVA, (uses(decoder))(out)(yields(plane_so_far<8, true>))(yields(plane_so_far<8, true>))(yields(plane_so_far<9, false>))(out)(measure)(measure)(measure)(measure),
             returns(plane_so_far<7, false>).fails_with(nullptr));
COMPART_WRAP(webp, WebPIDecodedArea, (uses(decoder))(out)(out)(out)(out), returns(synced(inout(shown_buffer)).kept()).fails_with(nullptr));

COMPART_STRUCT(webp, settings,   WebPConfig,   (lossless, value));
COMPART_STRUCT(webp, statistics, WebPAuxStats, (coded_size, value));
COMPART_STRUCT(webp, memory,     WebPMemoryWriter, (mem, deallocation));
COMPART_STATE(webp, same_picture, WebPPicture);
COMPART_CALLBACK(webp, writer_hook,   WebPWriterFunction, (data)(value)(in(same_picture).as_passed()), cannot_fail);
COMPART_CALLBACK(webp, progress_note, WebPProgressHook,   (value)(in(same_picture).as_passed()),       cannot_fail);

// Only WebPEncode follows the pointers that are not planes.
#define COMPART_DETAIL_PICTURE(name, block, plane, other)                                                                                \
  COMPART_STRUCT(webp, name, WebPPicture,                                                                                                \
    (width, value.fixed_unless(resizes)) (height, value.fixed_unless(resizes))                                                           \
    (memory_, block(yuva_block)) (memory_argb_, block(argb_block))                                                                       \
    (y, plane(luma)) (u, plane(chroma)) (v, plane(chroma)) (a, plane(alpha)) ((pixels, argb), plane(argb))                               \
    (writer, callback(writer_hook)) (progress_hook, callback(progress_note)) (custom_ptr, user_data) ((data_for_hook, user_data), user_data) \
    (extra_info, other(inout(computed(macroblocks)))) (stats, other(inout(statistics))) (pad4, opaque) (pad5, opaque) (pad7, opaque))
#define COMPART_DETAIL_BLOCK(size) owned(in(computed(size)))
#define COMPART_DETAIL_READ(size) in(computed(size))
#define COMPART_DETAIL_CHANGED(size) inout(computed(size)).may_free()
#define COMPART_DETAIL_FREED(...) deallocation
#define COMPART_DETAIL_UNUSED(...) user_data
COMPART_DETAIL_PICTURE(picture,           COMPART_DETAIL_BLOCK, COMPART_DETAIL_CHANGED, COMPART_DETAIL_UNUSED);
COMPART_DETAIL_PICTURE(source,            COMPART_DETAIL_BLOCK, COMPART_DETAIL_READ,    COMPART_DETAIL_UNUSED);
COMPART_DETAIL_PICTURE(picture_to_encode, COMPART_DETAIL_BLOCK, COMPART_DETAIL_CHANGED, );
COMPART_DETAIL_PICTURE(old_picture,       COMPART_DETAIL_FREED, COMPART_DETAIL_UNUSED,  COMPART_DETAIL_UNUSED);
#undef COMPART_DETAIL_UNUSED
#undef COMPART_DETAIL_FREED
#undef COMPART_DETAIL_CHANGED
#undef COMPART_DETAIL_READ
#undef COMPART_DETAIL_BLOCK
#undef COMPART_DETAIL_PICTURE

#define COMPART_DETAIL_ENCODE(order, channels)                                                                                                                 \
  COMPART_WRAP(webp, WebPEncode##order,         (in(computed(to_encode<channels>)))(value)(value)(value)(value)(yields(owned(in(result)))), succeeds); \
  COMPART_WRAP(webp, WebPEncodeLossless##order, (in(computed(to_encode<channels>)))(value)(value)(value)(yields(owned(in(result)))), succeeds)
COMPART_DETAIL_ENCODE(RGB, 3);
COMPART_DETAIL_ENCODE(BGR, 3);
COMPART_DETAIL_ENCODE(RGBA, 4);
COMPART_DETAIL_ENCODE(BGRA, 4);
#undef COMPART_DETAIL_ENCODE

COMPART_WRAP(webp, WebPConfigInitInternal,   (out(settings))(value)(value)(value), succeeds);
COMPART_WRAP(webp, WebPConfigLosslessPreset, (inout(settings))(value),             succeeds);
COMPART_WRAP(webp, WebPValidateConfig,       (in(settings)),                       succeeds);
COMPART_WRAP(webp, WebPEncode,               (in(settings))(inout(picture_to_encode)), succeeds);
COMPART_WRAP(webp, WebPMemoryWriterInit,     (out(memory)),                        cannot_fail);
COMPART_WRAP(webp, WebPMemoryWriterClear,    (inout(memory)),                      cannot_fail);
COMPART_WRAP(webp, WebPMemoryWrite,          (data)(value)(in(same_picture)),      succeeds.done_by<write_to_memory>());

COMPART_WRAP(webp, WebPPictureInitInternal,    (out(picture))(value),                                   succeeds);
COMPART_WRAP(webp, WebPPictureAlloc,           (inout(source)),                                         succeeds);
COMPART_WRAP(webp, WebPPictureFree,            (inout(old_picture)),                                    cannot_fail);
COMPART_WRAP(webp, WebPPictureCopy,            (in(source))(out(picture)),                              succeeds);
COMPART_WRAP(webp, WebPPictureView,            (in(source))(value)(value)(value)(value)(out(picture)),  succeeds);
COMPART_WRAP(webp, WebPPictureIsView,          (in(same_picture)),                                      succeeds);
COMPART_WRAP(webp, WebPPictureCrop,            (inout(source))(value)(value)(value)(value),             succeeds);
COMPART_WRAP(webp, WebPPictureRescale,         (inout(picture))(value)(value),                          succeeds);
COMPART_WRAP(webp, WebPPictureImportRGB,       (inout(source))(in(computed(to_import<3>)))(value),      succeeds);
COMPART_WRAP(webp, WebPPictureImportBGR,       (inout(source))(in(computed(to_import<3>)))(value),      succeeds);
COMPART_WRAP(webp, WebPPictureImportRGBA,      (inout(source))(in(computed(to_import<4>)))(value),      succeeds);
COMPART_WRAP(webp, WebPPictureImportRGBX,      (inout(source))(in(computed(to_import<4>)))(value),      succeeds);
COMPART_WRAP(webp, WebPPictureImportBGRA,      (inout(source))(in(computed(to_import<4>)))(value),      succeeds);
COMPART_WRAP(webp, WebPPictureImportBGRX,      (inout(source))(in(computed(to_import<4>)))(value),      succeeds);
COMPART_WRAP(webp, WebPPictureARGBToYUVA,      (inout(source))(value),                                  succeeds);
COMPART_WRAP(webp, WebPPictureARGBToYUVADithered, (inout(source))(value)(value),                        succeeds);
COMPART_WRAP(webp, WebPPictureSharpARGBToYUVA, (inout(source)),                                         succeeds);
COMPART_WRAP(webp, WebPPictureSmartARGBToYUVA, (inout(source)),                                         succeeds);
COMPART_WRAP(webp, WebPPictureYUVAToARGB,      (inout(source)),                                         succeeds);
COMPART_WRAP(webp, WebPPictureHasTransparency, (in(source)),                                            succeeds);
COMPART_WRAP(webp, WebPCleanupTransparentArea, (inout(picture)),                                        cannot_fail);
COMPART_WRAP(webp, WebPBlendAlpha,             (inout(picture))(value),                                 cannot_fail);
COMPART_WRAP(webp, WebPCopyPixels,             (in(source))(inout(picture)),                            cannot_fail);
COMPART_WRAP(webp, WebPGetColorPalette,        (in(source))(out(fixed(256))),                           cannot_fail);
COMPART_WRAP(webp, WebPPictureDistortion,      (in(source))(in(source))(value)(out(fixed(5))),          succeeds);
COMPART_WRAP(webp, WebPPlaneDistortion, (in(computed(to_compare<1>)))(value)(in(computed(to_compare<3>)))(value)(value)(value)(value)(value)(out)(out), succeeds);
// clang-format on
#endif
