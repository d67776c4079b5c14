#pragma once

// A script that writes an image and reads it back, with or without allocator hooks.

#include <compart/png.hpp>
#include <csetjmp>
#include <map>

#include "script.hpp"

#define CALL(name) PLAIN_OR_WRAPPED(s.wrapped, "libpng16.so.16", name)

namespace png_codec {

// Hooks that know each of their blocks, none of which free() would take.
struct pool {
  std::map<void*, std::size_t> live;
  int until_refusal = -1;
};

inline pool& pool_of(const script& s, png_structp png) {
  return **static_cast<pool**>(CALL(png_get_mem_ptr)(png));
}

inline void* allocate(png_structp png, png_alloc_size_t size) {
  script& s = *current_script;
  pool& blocks = pool_of(s, png);
  s.note("allocate", size);
  if (blocks.until_refusal-- == 0) return nullptr;
  void* block = s.buffer(size + 16) + 16;
  blocks.live[block] = size;
  return block;
}

inline void release(png_structp png, void* block) {
  script& s = *current_script;
  const auto found = pool_of(s, png).live.extract(block);
  found.empty() ? s.note("release of an unknown block") : s.note("release", found.mapped());
}

inline void on_warning(png_structp /*png*/, const char* message) { current_script->note("message", message); }

inline void on_error(png_structp png, const char* message) {
  const script& s = *current_script;
  on_warning(png, message);
  CALL(png_longjmp)(png, 1);
}

struct codec {
  png_structp png = nullptr;
  png_infop info = nullptr;
  pool blocks;
  bytes file;
  std::size_t position = 0;
};

template <bool Reads>
void transfer(png_structp png, png_bytep data, std::size_t size) {
  const script& s = *current_script;
  codec& own = *static_cast<codec*>(CALL(png_get_io_ptr)(png));
  if (!Reads) return (void)own.file.insert(own.file.end(), data, data + size);
  if (size > own.file.size() - own.position) CALL(png_error)(png, "no more");
  std::memcpy(data, own.file.data() + std::exchange(own.position, own.position + size), size);
}

inline void begin(script& s, codec& own, bool reads, bool has_hooks) {
  const auto create = reads ? CALL(png_create_read_struct_2) : CALL(png_create_write_struct_2);
  own.png = create(PNG_LIBPNG_VER_STRING, nullptr, on_error, on_warning, s.place(&own.blocks),
                   has_hooks ? allocate : nullptr, has_hooks ? release : nullptr);
  own.info = CALL(png_create_info_struct)(own.png);
  reads ? CALL(png_set_read_fn)(own.png, &own, transfer<true>)
        : CALL(png_set_write_fn)(own.png, &own, transfer<false>, [](png_structp) {});
}

inline void attempt(script& s, codec& own, void (*body)(script&, codec&)) {
  if (own.info == nullptr) return s.note("not begun");
  std::jmp_buf* const target = CALL(png_set_longjmp_fn)(own.png, std::longjmp, sizeof(std::jmp_buf));
  if (setjmp(*target) != 0) return s.note("failed");
  body(s, own);
}

inline void end(script& s, codec& own, bool reads) {
  reads ? CALL(png_destroy_read_struct)(&own.png, &own.info, nullptr)
        : CALL(png_destroy_write_struct)(&own.png, &own.info);
  s.note("left", own.blocks.live.size());
}

inline void write_and_read(script& s, void (*write)(script&, codec&), void (*read)(script&, codec&),
                           bool may_refuse) {
  codec own;
  for (const bool reads : {false, true}) {
    own.blocks.until_refusal = may_refuse && s.one_in(4) ? s.between(0, 12) : -1;
    begin(s, own, reads, may_refuse || s.one_in(2));
    attempt(s, own, reads ? read : write);
    end(s, own, reads);
    s.note_memory("file", own.file.data(), own.file.size());
  }
}

template <class T>
T* random_array(script& s, std::size_t count) {
  return reinterpret_cast<T*>(s.random_bytes(count * sizeof(T)));
}

inline void set_header(script& s, const codec& own, int type, int interlace) {
  const auto width = static_cast<png_uint_32>(s.between(1, 12)),
             height = static_cast<png_uint_32>(s.between(1, 5));
  CALL(png_set_IHDR)(own.png, own.info, width, height, 8, type, interlace, 0, 0);
  CALL(png_set_compression_mem_level)(own.png, 1);
}

inline png_bytepp random_rows(script& s, const codec& own) {
  const std::size_t height = CALL(png_get_image_height)(own.png, own.info);
  auto* rows = s.unset<png_bytep>(height);
  for (png_bytep& row : std::span{rows, height})
    row = random_array<png_byte>(s, CALL(png_get_rowbytes)(own.png, own.info));
  return rows;
}

inline void note_rows(script& s, const codec& own, png_bytepp rows) {
  for (png_bytep row : std::span{rows, CALL(png_get_image_height)(own.png, own.info)})
    s.note_memory("row", row, CALL(png_get_rowbytes)(own.png, own.info));
}

}  // namespace png_codec

#undef CALL
