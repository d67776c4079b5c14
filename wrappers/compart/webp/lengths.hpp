#pragma once

// The sizes of libwebp's planes, and of the blocks that they lie in.

#include <webp/decode.h>
#include <webp/encode.h>

#include <compart/wrap.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::webp {

inline std::size_t positive(int number) { return static_cast<std::size_t>(std::max(number, 0)); }
inline int half(int number) { return number / 2 + number % 2; }
inline int number_at(const arguments& call, std::size_t index) {
  const int* place = call.get<const int*>(index);
  return place != nullptr ? *place : 0;
}

// The last row has no padding. Rows that go backwards lie before the pointer, where no copy can have them.
inline std::size_t plane(std::int64_t stride, std::size_t row, int height) {
  if (height <= 0) return 0;
  return stride < 0 ? words::unknown_length : static_cast<std::size_t>(stride) * positive(height - 1) + row;
}

template <std::size_t Channels>
std::size_t decoded(const arguments& call) {
  return positive(number_at(call, 2)) * positive(number_at(call, 3)) * Channels;
}
inline std::size_t decoded_chroma(const arguments& call) {
  return positive(number_at(call, 7)) * positive(half(number_at(call, 3)));
}
inline std::size_t decoded_yuv(const arguments& call) {
  return positive(number_at(call, 6)) * positive(number_at(call, 3)) + 2 * decoded_chroma(call);
}
template <std::size_t Stride, std::size_t Height, bool IsChroma = false>
std::size_t decoded_so_far(const arguments& call) {
  const int height = number_at(call, Height);
  return number_at(call, Stride) < 0
             ? words::unknown_length
             : positive(number_at(call, Stride)) * positive(IsChroma ? half(height) : height);
}

template <std::size_t Channels>
std::size_t to_encode(const arguments& call) {
  return plane(call.get<int>(3), positive(call.get<int>(1)) * Channels, call.get<int>(2));
}
template <std::size_t Channels>
std::size_t to_import(const arguments& call) {
  const WebPPicture* picture = call.get<const WebPPicture*>(0);
  return picture != nullptr ? plane(call.get<int>(2), positive(picture->width) * Channels, picture->height)
                            : 0;
}
template <std::size_t Stride>
std::size_t to_compare(const arguments& call) {
  return plane(call.get<std::int64_t>(Stride),
               call.get<int>(4) > 0 ? positive(call.get<int>(4) - 1) * call.get<std::size_t>(6) + 1 : 0,
               call.get<int>(5));
}

// These read a WebPDecBuffer at this offset in their struct.
template <std::size_t At>
struct buffer_at {
  static WebPDecBuffer get(const arguments& fields) { return fields.at<WebPDecBuffer>(At); }
  static bool is_rgb(const arguments& fields) { return WebPIsRGBMode(get(fields).colorspace) != 0; }
  static bool is_yuv(const arguments& fields) { return !is_rgb(fields); }
  static bool is_own(const arguments& fields) { return get(fields).is_external_memory <= 0; }

  // A flipped plane starts at its last row.
  static std::size_t from(std::size_t size, int stride) {
    return stride < 0 ? std::min(size, static_cast<std::size_t>(-std::int64_t{stride})) : size;
  }
  static std::size_t rgba(const arguments& fields) {
    return from(get(fields).u.RGBA.size, get(fields).u.RGBA.stride);
  }
  template <auto Size, auto Stride>
  static std::size_t yuva(const arguments& fields) {
    return from(get(fields).u.YUVA.*Size, get(fields).u.YUVA.*Stride);
  }
  static std::size_t block(const arguments& fields) {
    const WebPYUVABuffer planes = get(fields).u.YUVA;
    return is_rgb(fields) ? get(fields).u.RGBA.size
                          : planes.y_size + planes.u_size + planes.v_size + planes.a_size;
  }
};

// The application's pixels are measured by a picture's dimensions. A source may also be the destination.
inline bool resizes(const arguments& /*call*/, std::string_view function) {
  return function == "WebPPictureCrop" || function == "WebPPictureRescale" || function == "WebPPictureView";
}

inline WebPPicture picture_in(const arguments& fields) { return fields.get<WebPPicture>(0); }
inline std::size_t luma(const arguments& fields) {
  const WebPPicture picture = picture_in(fields);
  return plane(picture.y_stride, positive(picture.width), picture.height);
}
inline std::size_t chroma(const arguments& fields) {
  const WebPPicture picture = picture_in(fields);
  return plane(picture.uv_stride, positive(half(picture.width)), half(picture.height));
}
inline std::size_t alpha(const arguments& fields) {
  const WebPPicture picture = picture_in(fields);
  return plane(picture.a_stride, positive(picture.width), picture.height);
}
inline std::size_t argb(const arguments& fields) {
  const WebPPicture picture = picture_in(fields);
  return plane(picture.argb_stride, positive(picture.width), picture.height);
}
inline std::size_t macroblocks(const arguments& fields) {
  constexpr std::size_t side = 16;
  const WebPPicture picture = picture_in(fields);
  return (positive(picture.width) + side - 1) / side * ((positive(picture.height) + side - 1) / side);
}

// Each block ends with its last plane.
inline std::size_t yuva_block(const arguments& fields) {
  const WebPPicture picture = picture_in(fields);
  const word end =
      picture.a != nullptr ? address_of(picture.a) + alpha(fields) : address_of(picture.v) + chroma(fields);
  return end - address_of(picture.memory_);
}
inline std::size_t argb_block(const arguments& fields) {
  const WebPPicture picture = picture_in(fields);
  return address_of(picture.argb) + argb(fields) * sizeof(std::uint32_t) - address_of(picture.memory_argb_);
}

// The writer runs on the application's side, where its block is.
inline int write_to_memory(const std::uint8_t* data, std::size_t size, const WebPPicture* picture) {
  constexpr std::size_t smallest = 8'192;
  auto* writer = static_cast<WebPMemoryWriter*>(picture->custom_ptr);
  if (writer == nullptr || size == 0) return 1;
  // A program may have put a block of its own there, and left max_size at zero.
  if (writer->size + size > writer->max_size) {
    const std::size_t capacity = std::max({2 * writer->max_size, writer->size + size, smallest});
    void* larger = std::realloc(writer->mem, capacity);
    if (larger == nullptr) return 0;
    writer->mem = static_cast<std::uint8_t*>(larger);
    writer->max_size = capacity;
  }
  std::memcpy(writer->mem + std::exchange(writer->size, writer->size + size), data, size);
  return 1;
}

}  // namespace compart::detail::webp
#pragma GCC visibility pop
