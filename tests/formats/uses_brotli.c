#include <brotli/decode.h>
#include <brotli/encode.h>

#include "samples.h"

enum { size = 200000, room = 2 * size };

static uint8_t* packed(const uint8_t* text, size_t* packed_size) {
  uint8_t* bytes = blank(room);
  *packed_size = room;
  MUST(BrotliEncoderCompress(4, 20, BROTLI_MODE_GENERIC, size, text, packed_size, bytes));
  return bytes;
}

static void whole_buffers(void) {
  size_t packed_size = 0, again = room;
  uint8_t *bytes = packed(sample(size), &packed_size), *text = blank(room);
  print_digest("packed", bytes, packed_size);
  printf("%d\n", BrotliDecoderDecompress(packed_size, bytes, &again, text));
  print_digest("with the rest", text, again + 100);
  printf("%zu %u %u\n", BrotliEncoderMaxCompressedSize(size), BrotliEncoderVersion(), BrotliDecoderVersion());
}

static void decode(BrotliDecoderState* state, const uint8_t* bytes, size_t left, size_t step) {
  uint8_t *text = blank(room), *next = text;
  const uint8_t* start = bytes;
  size_t total = 0;
  BrotliDecoderResult result = BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT;
  while (result == BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT && next + step <= text + room) {
    size_t space = step;
    result = BrotliDecoderDecompressStream(state, &left, &bytes, &space, &next, &total);
  }
  printf("%d %td %zu %zu %d %d %s\n", result, bytes - start, left, total, BrotliDecoderIsUsed(state),
         BrotliDecoderIsFinished(state), BrotliDecoderErrorString(BrotliDecoderGetErrorCode(state)));
  print_digest("text", text, room);
  BrotliDecoderDestroyInstance(state);
  free(text);
}

static void streams_with_hooks(void) {
  long live = 0;
  BrotliEncoderState* state = BrotliEncoderCreateInstance(counted_block, counted_free, &live);
  MUST(BrotliEncoderSetParameter(state, BROTLI_PARAM_QUALITY, 3));
  const uint8_t* text = sample(size);
  uint8_t *bytes = blank(room), *next = bytes;
  for (size_t left = size; !BrotliEncoderIsFinished(state);) {
    size_t space = 1000;
    MUST(BrotliEncoderCompressStream(state, BROTLI_OPERATION_FINISH, &left, &text, &space, &next, NULL));
  }
  BrotliEncoderDestroyInstance(state);
  print_digest("packed", bytes, room);
  BrotliDecoderState* decoder = BrotliDecoderCreateInstance(counted_block, counted_free, &live);
  MUST(BrotliDecoderSetParameter(decoder, BROTLI_DECODER_PARAM_LARGE_WINDOW, 1));
  decode(decoder, bytes, (size_t)(next - bytes), 777);
  printf("%ld\n", live);
}

static void output_is_taken(void) {
  BrotliEncoderState* encoder = BrotliEncoderCreateInstance(NULL, NULL, NULL);
  BrotliDecoderState* decoder = BrotliDecoderCreateInstance(NULL, NULL, NULL);
  const uint8_t* text = sample(20000);
  size_t left = 20000, none = 0;
  MUST(BrotliEncoderCompressStream(encoder, BROTLI_OPERATION_FINISH, &left, &text, &none, NULL, NULL));
  while (BrotliEncoderHasMoreOutput(encoder)) {
    size_t piece = 500;
    const uint8_t* bytes = BrotliEncoderTakeOutput(encoder, &piece);
    printf("%d ", BrotliDecoderDecompressStream(decoder, &piece, &bytes, &none, NULL, NULL));
    while (BrotliDecoderHasMoreOutput(decoder)) {
      size_t taken = 0;
      const uint8_t* again = BrotliDecoderTakeOutput(decoder, &taken);
      print_digest("piece", again, taken);
    }
  }
  BrotliEncoderDestroyInstance(encoder);
  BrotliDecoderDestroyInstance(decoder);
}

static void corrupt_input(void) {
  size_t packed_size = 0;
  const uint8_t* bytes = packed(sample(size), &packed_size);
  for (int turn = 0; turn < corruptions; ++turn) {
    size_t cut = packed_size;
    uint8_t* bad = corrupted(bytes, &cut);
    decode(BrotliDecoderCreateInstance(NULL, NULL, NULL), bad, cut, 1000 + next_random() % 50000);
    free(bad);
  }
}

#ifdef SHARED_BROTLI_MAX_COMPOUND_DICTS
static void note_size(void* name, size_t length) { printf("%s %zu\n", (const char*)name, length); }
static void note_bytes(void* name, const uint8_t* bytes, size_t length) { print_digest(name, bytes, length); }

// The two dictionaries have one size, and the text refers to both.
static void dictionaries_and_metadata(void) {
  enum { half = 5000 };
  long live = 0;
  const uint8_t* text = sample(2 * half);
  BrotliEncoderState* encoder = BrotliEncoderCreateInstance(NULL, NULL, NULL);
  BrotliDecoderState* decoder = BrotliDecoderCreateInstance(NULL, NULL, NULL);
  BrotliEncoderPreparedDictionary* prepared[2];
  for (size_t each = 0; each < 2; ++each) {
    prepared[each] = BrotliEncoderPrepareDictionary(BROTLI_SHARED_DICTIONARY_RAW, half, text + each * half,
                                                    BROTLI_MAX_QUALITY, counted_block, counted_free, &live);
    MUST(BrotliEncoderAttachPreparedDictionary(encoder, prepared[each]));
    MUST(BrotliDecoderAttachDictionary(decoder, BROTLI_SHARED_DICTIONARY_RAW, half, text + each * half));
  }
  uint8_t *bytes = blank(room), *next = bytes;
  const uint8_t* input = text;
  size_t left = 20, space = room;
  MUST(BrotliEncoderCompressStream(encoder, BROTLI_OPERATION_EMIT_METADATA, &left, &input, &space, &next,
                                   NULL));
  input = text, left = 2 * (size_t)half;
  MUST(BrotliEncoderCompressStream(encoder, BROTLI_OPERATION_FINISH, &left, &input, &space, &next, NULL));
  MUST(next - bytes < 200);
  BrotliEncoderDestroyInstance(encoder);
  for (size_t each = 0; each < 2; ++each) BrotliEncoderDestroyPreparedDictionary(prepared[each]);
  BrotliDecoderSetMetadataCallbacks(decoder, note_size, note_bytes, "metadata");
  decode(decoder, bytes, (size_t)(next - bytes), 777);
  printf("%ld\n", live);
}
#endif

int main(int argc, char** argv) {
  static const struct named_case cases[] = {
#ifdef SHARED_BROTLI_MAX_COMPOUND_DICTS
      NAMED(dictionaries_and_metadata),
#endif
      NAMED(whole_buffers), NAMED(streams_with_hooks), NAMED(output_is_taken), NAMED(corrupt_input)};
  return run_case(argc > 1 ? argv[1] : NULL, cases, sizeof cases);
}
