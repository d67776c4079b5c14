#include <zlib.h>

#include "library.h"

static unsigned char input[chunk_size], output[chunk_size];
static z_stream stream;

struct buffers start_library(void) { return (struct buffers){input, output}; }
unsigned long make_empty_call(void) { return zlibCompileFlags(); }

void begin_stream(int packs) {
  stream = (z_stream){0};
  packs ? deflateInit(&stream, Z_DEFAULT_COMPRESSION) : inflateInit(&stream);
}

void give_input(size_t size) {
  stream.next_in = input;
  stream.avail_in = (uInt)size;
}

int take_output(int packs, int flush, size_t* size) {
  stream.next_out = output;
  stream.avail_out = chunk_size;
  const int status = packs ? deflate(&stream, flush) : inflate(&stream, flush);
  *size = chunk_size - stream.avail_out;
  return status;
}

void end_stream(int packs) { packs ? deflateEnd(&stream) : inflateEnd(&stream); }
