#pragma once

// What the workload needs of zlib, wherever that runs.

#include <stddef.h>

enum { chunk_size = 16 << 10 };

struct buffers {
  unsigned char *input, *output;  // of chunk_size each, where the library reaches them at least cost
};

struct buffers start_library(void);
unsigned long make_empty_call(void);

void begin_stream(int packs);
void give_input(size_t size);
// Fills the output buffer from its start, and returns zlib's status.
int take_output(int packs, int flush, size_t* size);
void end_stream(int packs);
