// zlib as wasm2c has translated it. The buffers lie in its memory, so nothing is copied for its sake.

#include <stdlib.h>
#include <zlib.h>

#include "library.h"
#include "zlib_wasm.h"

// z_stream, where pointers and longs have 32 bits.
struct stream {
  u32 next_in, avail_in, total_in, next_out, avail_out, rest[9];
};

static Z_zlib_instance_t zlib;
static u32 input, output, stream, version;

// With guard pages, the memory never moves.
static void* at(u32 address) { return Z_zlibZ_memory(&zlib)->data + address; }
static struct stream* fields(void) { return at(stream); }

struct buffers start_library(void) {
  wasm_rt_init();
  Z_zlib_init_module();
  Z_zlib_instantiate(&zlib);
  input = Z_zlibZ_malloc(&zlib, chunk_size);
  output = Z_zlibZ_malloc(&zlib, chunk_size);
  stream = Z_zlibZ_malloc(&zlib, sizeof(struct stream));
  version = Z_zlibZ_malloc(&zlib, 1);
  *(char*)at(version) = ZLIB_VERSION[0];
  return (struct buffers){at(input), at(output)};
}

unsigned long make_empty_call(void) { return Z_zlibZ_zlibCompileFlags(&zlib); }

void begin_stream(int packs) {
  *fields() = (struct stream){0};
  packs ? Z_zlibZ_deflateInit_(&zlib, stream, (u32)Z_DEFAULT_COMPRESSION, version, sizeof(struct stream))
        : Z_zlibZ_inflateInit_(&zlib, stream, version, sizeof(struct stream));
}

void give_input(size_t size) {
  fields()->next_in = input;
  fields()->avail_in = (u32)size;
}

int take_output(int packs, int flush, size_t* size) {
  fields()->next_out = output;
  fields()->avail_out = chunk_size;
  const u32 status = (packs ? Z_zlibZ_deflate : Z_zlibZ_inflate)(&zlib, stream, (u32)flush);
  if (fields()->avail_out > chunk_size) abort();
  *size = chunk_size - fields()->avail_out;
  return (int)status;
}

void end_stream(int packs) { (packs ? Z_zlibZ_deflateEnd : Z_zlibZ_inflateEnd)(&zlib, stream); }
