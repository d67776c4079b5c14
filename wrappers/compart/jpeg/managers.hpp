#pragma once

// The source and destination managers for files and for memory. They run on the application's side, as its
// own would, so the library gets neither a FILE nor a block to grow.

#include <compart/jpeg/errors.hpp>
// It needs jpeglib.h.
#include <jerror.h>

#include <algorithm>

#pragma GCC visibility push(hidden)
namespace compart::detail::jpeg {

// As the library's, since a program may look at its file's position.
inline constexpr std::size_t buffer_size = 4'096;

template <class Codec>
void raise(Codec* codec, int code, int level = 0) {
  codec->err->msg_code = code;
  auto* common = reinterpret_cast<j_common_ptr>(codec);
  level < 0 ? codec->err->emit_message(common, level) : codec->err->error_exit(common);
}

// The one that is there, which has to be of the same kind, or a new one that lasts as long as the handle.
template <class Manager, class Codec, class Base, class Member>
Manager& manager_of(Codec* codec, Base*& slot, Member Base::*mark, Member expected) {
  if (slot == nullptr) {
    void* block =
        codec->mem->alloc_small(reinterpret_cast<j_common_ptr>(codec), JPOOL_PERMANENT, sizeof(Manager));
    slot = new (block) Manager{};
  } else if (slot->*mark != expected) {
    raise(codec, JERR_BUFFER_SIZE);
  }
  return *static_cast<Manager*>(slot);
}

// A file that stops short is given the end that it lacks.
inline boolean supply_end(j_decompress_ptr codec) {
  static constexpr JOCTET end[] = {0xFF, JPEG_EOI};
  raise(codec, JWRN_JPEG_EOF, -1);
  codec->src->next_input_byte = end;
  codec->src->bytes_in_buffer = sizeof end;
  return TRUE;
}

inline void skip_input(j_decompress_ptr codec, long count) {
  jpeg_source_mgr& source = *codec->src;
  for (auto left = static_cast<std::size_t>(std::max(count, 0L)); left != 0;) {
    if (source.bytes_in_buffer == 0) source.fill_input_buffer(codec);
    const std::size_t step = std::min(left, source.bytes_in_buffer);
    source.next_input_byte += step;
    source.bytes_in_buffer -= step;
    left -= step;
  }
}

inline void end_input(j_decompress_ptr /*codec*/) {}

struct file_source : jpeg_source_mgr {
  std::FILE* file;
  bool has_read;
  JOCTET buffer[buffer_size];

  static void begin(j_decompress_ptr codec) { static_cast<file_source*>(codec->src)->has_read = false; }

  static boolean fill(j_decompress_ptr codec) {
    auto& self = *static_cast<file_source*>(codec->src);
    const std::size_t size = std::fread(self.buffer, 1, sizeof self.buffer, self.file);
    if (!std::exchange(self.has_read, true) && size == 0) raise(codec, JERR_INPUT_EMPTY);
    if (size == 0) return supply_end(codec);
    self.next_input_byte = self.buffer;
    self.bytes_in_buffer = size;
    return TRUE;
  }

  static void install(j_decompress_ptr codec, std::FILE* input) {
    auto& self = manager_of<file_source>(codec, codec->src, &jpeg_source_mgr::init_source, begin);
    *codec->src = {nullptr, 0, begin, fill, skip_input, jpeg_resync_to_restart, end_input};
    self.file = input;
  }
};

struct memory_source : jpeg_source_mgr {
  static void begin(j_decompress_ptr /*codec*/) {}

  static void install(j_decompress_ptr codec, const unsigned char* bytes, unsigned long size) {
    if (bytes == nullptr || size == 0) raise(codec, JERR_INPUT_EMPTY);
    manager_of<memory_source>(codec, codec->src, &jpeg_source_mgr::init_source, begin);
    *codec->src = {bytes, size, begin, supply_end, skip_input, jpeg_resync_to_restart, end_input};
  }
};

struct file_destination : jpeg_destination_mgr {
  std::FILE* file;
  JOCTET buffer[buffer_size];

  static void begin(j_compress_ptr codec) {
    codec->dest->next_output_byte = static_cast<file_destination*>(codec->dest)->buffer;
    codec->dest->free_in_buffer = buffer_size;
  }

  void write(j_compress_ptr codec, std::size_t size) const {
    if (std::fwrite(buffer, 1, size, file) != size) raise(codec, JERR_FILE_WRITE);
  }

  static boolean drain(j_compress_ptr codec) {
    static_cast<file_destination*>(codec->dest)->write(codec, buffer_size);
    begin(codec);
    return TRUE;
  }

  static void end(j_compress_ptr codec) {
    const auto& self = *static_cast<file_destination*>(codec->dest);
    self.write(codec, buffer_size - self.free_in_buffer);
    (void)std::fflush(self.file);
    if (std::ferror(self.file) != 0) raise(codec, JERR_FILE_WRITE);
  }

  static void install(j_compress_ptr codec, std::FILE* output) {
    auto& self =
        manager_of<file_destination>(codec, codec->dest, &jpeg_destination_mgr::init_destination, begin);
    self.init_destination = begin;
    self.empty_output_buffer = drain;
    self.term_destination = end;
    self.file = output;
  }
};

struct memory_destination : jpeg_destination_mgr {
  unsigned char** result;
  unsigned long* result_size;
  unsigned char* block;
  std::size_t capacity;
  bool owns_block;

  static void begin(j_compress_ptr /*codec*/) {}

  static unsigned char* allocate(j_compress_ptr codec, std::size_t size) {
    constexpr int place_in_message = 10;
    void* made = std::malloc(size);
    if (made == nullptr) codec->err->msg_parm.i[0] = place_in_message, raise(codec, JERR_OUT_OF_MEMORY);
    return static_cast<unsigned char*>(made);
  }

  static boolean grow(j_compress_ptr codec) {
    auto& self = *static_cast<memory_destination*>(codec->dest);
    unsigned char* larger = allocate(codec, 2 * self.capacity);
    self.next_output_byte = std::copy_n(self.block, self.capacity, larger);
    self.free_in_buffer = std::exchange(self.capacity, 2 * self.capacity);
    if (std::exchange(self.owns_block, true)) std::free(self.block);
    self.block = larger;
    return TRUE;
  }

  static void end(j_compress_ptr codec) {
    const auto& self = *static_cast<memory_destination*>(codec->dest);
    *self.result = self.block;
    *self.result_size = self.capacity - self.free_in_buffer;
  }

  static void install(j_compress_ptr codec, unsigned char** bytes, unsigned long* size) {
    if (bytes == nullptr || size == nullptr) raise(codec, JERR_BUFFER_SIZE);
    auto& self =
        manager_of<memory_destination>(codec, codec->dest, &jpeg_destination_mgr::init_destination, begin);
    const bool allocates = *bytes == nullptr || *size == 0;
    if (allocates) *bytes = allocate(codec, buffer_size), *size = buffer_size;
    self = {{*bytes, *size, begin, grow, end}, bytes, size, *bytes, *size, allocates};
  }
};

}  // namespace compart::detail::jpeg
#pragma GCC visibility pop
