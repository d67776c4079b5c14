#pragma once

#include <fcntl.h>

#include <compart/zlib.hpp>

#include "application.hpp"
#include "hook_heap.hpp"

namespace application::zlib {

inline void* allocate(void* data, unsigned count, unsigned size) {
  check_user_data(data);
  return hook_heap::allocate(std::size_t{count} * size);
}

inline void release(void* data, void* block) {
  check_user_data(data);
  hook_heap::release(block);
}

inline void read_stream(const z_stream& stream) {
  read_bytes(stream.next_in, stream.avail_in);
  write_bytes(stream.next_out, stream.avail_out);
  read_text(stream.msg);
  check_user_data(stream.opaque);
}

// The library may refuse to end it, until the script has used up its steps.
inline void end(z_stream& stream, int (*function)(z_stream*)) {
  for (int tries = 0; tries < 2'000 && function(&stream) == Z_STREAM_ERROR; ++tries) {
  }
}

inline void stream() {
  z_stream stream{};
  stream.zalloc = allocate;
  stream.zfree = release;
  stream.opaque = &user_data;
  if (inflateInit(&stream) != Z_OK) return;
  output extra(8), name(16);
  gz_header header{};
  header.extra = extra.data();
  header.extra_max = 8;
  header.name = name.data();
  header.name_max = 16;
  inflateGetHeader(&stream, &header);
  // Enough for the copy to be carried over from call to call.
  input packed{40'000};
  stream.next_in = packed.data();
  stream.avail_in = packed.size();
  for (int turn = 0; turn < 2; ++turn) {
    output plain(64);
    stream.next_out = plain.data();
    stream.avail_out = 64;
    inflate(&stream, Z_NO_FLUSH);
    read_stream(stream);
    require(stream.avail_out <= 64 && stream.next_out == plain.data() + (64 - stream.avail_out),
            "a cursor stays in its buffer");
    read_bytes(header.extra, header.extra_max);
    read_bytes(header.name, header.name_max);
  }
  stream.next_out = nullptr;
  stream.avail_out = 0;
  if (z_stream twin{}; inflateCopy(&twin, &stream) == Z_OK) {
    read_text(twin.msg);
    end(twin, inflateEnd);
  }
  end(stream, inflateEnd);
}

inline void backwards() {
  z_stream stream{};
  output window(256);
  if (inflateBackInit(&stream, 8, window.data()) != Z_OK) return;
  static input packed{32};
  const in_func supply = [](void* data, unsigned char** next) {
    check_user_data(data);
    if (next != nullptr) *next = packed.data();
    return packed.size();
  };
  const out_func take = [](void* data, unsigned char* plain, unsigned size) {
    check_user_data(data);
    read_bytes(plain, size);
    return 0;
  };
  inflateBack(&stream, supply, &user_data, take, &user_data);
  read_stream(stream);
  end(stream, inflateBackEnd);
}

inline void whole() {
  input packed{32};
  output plain(64);
  uLong plain_size = plain.size(), packed_size = packed.size();
  if (uncompress2(plain.data(), &plain_size, packed.data(), &packed_size) != Z_OK) return;
  read_bytes(plain.data(), plain_size);
  read_bytes(packed.data(), packed_size);
}

inline void read_and_close(gzFile file) {
  output plain(64);
  if (const int size = gzread(file, plain.data(), 64); size > 0)
    read_bytes(plain.data(), static_cast<std::size_t>(size));
  read_bytes(file->next, file->have);
  gzgetc(file);
  read_text(gzgets(file, reinterpret_cast<char*>(plain.data()), 64));
  read_bytes(plain.data(), 8 * gzfread(plain.data(), 8, 8, file));
  int error = 0;
  read_text(gzerror(file, &error));
  gzclose(file);
}

inline void by_path() {
  const input_file packed;
  if (gzFile file = gzopen(packed.path().c_str(), "rb")) read_and_close(file);
}

inline void by_descriptor() {
  const input_file packed;
  const int descriptor = open(packed.path().c_str(), O_RDONLY | O_CLOEXEC);
  gzFile file = gzdopen(descriptor, "rb");
  file != nullptr ? read_and_close(file) : (void)close(descriptor);
}

inline void any_call() { gzdopen(-1, "rb"); }

}  // namespace application::zlib
