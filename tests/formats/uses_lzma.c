#include <lzma.h>

#include "samples.h"

enum { size = 120000, room = 2 * size };

static long live;
static void* counted_array(void* count, size_t number, size_t each) {
  return counted_block(count, number * each);
}
static const lzma_allocator hooks = {counted_array, counted_free, &live};

// Returns the size of the output.
static size_t run(lzma_stream* stream, const uint8_t* input, size_t input_size, uint8_t* output,
                  size_t step) {
  stream->next_in = input;
  stream->avail_in = input_size;
  stream->next_out = output;
  lzma_ret result = LZMA_OK;
  while (result == LZMA_OK && stream->next_out + step <= output + room) {
    stream->avail_out = step;
    result = lzma_code(stream, LZMA_FINISH);
  }
  printf("%d %td ", result, stream->next_in - input);
  print_digest("output", output, (size_t)(stream->next_out - output));
  return (size_t)(stream->next_out - output);
}

static uint8_t* packed(size_t* packed_size) {
  uint8_t* bytes = blank(room);
  *packed_size = 0;
  MUST(lzma_easy_buffer_encode(0, LZMA_CHECK_CRC32, NULL, sample(size), size, bytes, packed_size, room) ==
       LZMA_OK);
  return bytes;
}

static void one_stream_is_started_again(void) {
  lzma_stream stream = LZMA_STREAM_INIT;
  stream.allocator = &hooks;
  uint8_t *bytes = blank(room), *text = blank(room);
  MUST(lzma_easy_encoder(&stream, 0, LZMA_CHECK_SHA256) == LZMA_OK);
  const size_t packed_size = run(&stream, sample(size), size, bytes, 999);
  MUST(lzma_stream_decoder(&stream, UINT64_MAX, 0) == LZMA_OK);
  run(&stream, bytes, packed_size, text, 5000);
  printf("%d %d %d\n", lzma_get_check(&stream), lzma_memusage(&stream) > 0, lzma_memlimit_set(&stream, 1));
  printf("%d %d\n", lzma_easy_encoder(&stream, 99, LZMA_CHECK_NONE), stream.internal == NULL);
  MUST(lzma_auto_decoder(&stream, UINT64_MAX, 0) == LZMA_OK);
  run(&stream, bytes, packed_size, text, 70000);
  lzma_end(&stream);
  lzma_end(&stream);
  printf("%ld %d\n", live, stream.internal == NULL);
}

static void filters_of_each_kind(void) {
  lzma_options_lzma settings;
  MUST(!lzma_lzma_preset(&settings, 0));
  settings.preset_dict = sample(3000);
  settings.preset_dict_size = 3000;
  lzma_options_delta delta = {.type = LZMA_DELTA_TYPE_BYTE, .dist = 3};
  lzma_options_bcj jumps = {16};
  const lzma_filter chain[] = {{LZMA_FILTER_DELTA, &delta},
                               {LZMA_FILTER_X86, &jumps},
                               {LZMA_FILTER_LZMA2, &settings},
                               {LZMA_VLI_UNKNOWN, &live}};
  uint8_t *bytes = blank(room), *text = blank(room);
  size_t end = 5, start = 5, text_end = 3;
  printf("%d ", lzma_raw_buffer_encode(chain, NULL, sample(size), size, bytes, &end, room));
  printf("%d ", lzma_raw_buffer_decode(chain, NULL, bytes, &start, end, text, &text_end, room));
  printf("%zu %zu %zu %llu\n", end, start, text_end, (unsigned long long)lzma_raw_decoder_memusage(chain));
  print_digest("text", text, room);

  for (const lzma_allocator* allocator = NULL;; allocator = &hooks) {
    lzma_filter copy[LZMA_FILTERS_MAX + 1];
    char* words = NULL;
    MUST(lzma_filters_copy(chain, copy, allocator) == LZMA_OK);
    MUST(((lzma_options_lzma*)copy[2].options)->preset_dict == settings.preset_dict);
    MUST(lzma_str_from_filters(&words, copy, LZMA_STR_ENCODER, NULL) == LZMA_OK);
    printf("%s %u\n", words, ((lzma_options_delta*)copy[0].options)->dist);
    for (int index = 0; allocator != NULL && index < 3; ++index) counted_free(&live, copy[index].options);
    if (allocator != NULL) break;
    lzma_filters_free(copy, NULL);
    int place = -1;
    MUST(lzma_str_to_filters(words, &place, copy, 0, NULL) == NULL);
    printf("%u %s\n", ((lzma_options_bcj*)copy[1].options)->start_offset,
           lzma_str_to_filters("lzma2:x", &place, copy, 0, NULL));
    lzma_filters_free(copy, NULL);
    printf("%d %d %d\n", place, copy[0].options == NULL, copy[0].id == LZMA_VLI_UNKNOWN);
    free(words);
  }
  printf("%ld\n", live);
}

static void a_block_gets_its_sizes_later(void) {
  lzma_options_lzma settings;
  MUST(!lzma_lzma_preset(&settings, 0));
  lzma_filter chain[LZMA_FILTERS_MAX + 1] = {{LZMA_FILTER_LZMA2, &settings}, {LZMA_VLI_UNKNOWN, NULL}};
  lzma_block block = {.check = LZMA_CHECK_CRC64,
                      .filters = chain,
                      .compressed_size = LZMA_VLI_UNKNOWN,
                      .uncompressed_size = LZMA_VLI_UNKNOWN};
  uint8_t header[LZMA_BLOCK_HEADER_SIZE_MAX], *bytes = blank(room);
  MUST(lzma_block_header_size(&block) == LZMA_OK && lzma_block_header_encode(&block, header) == LZMA_OK);
  lzma_stream stream = LZMA_STREAM_INIT;
  MUST(lzma_block_encoder(&stream, &block) == LZMA_OK);
  const size_t packed_size = run(&stream, sample(size), size, bytes, 4000);
  printf("%llu %llu ", (unsigned long long)block.uncompressed_size,
         (unsigned long long)lzma_block_total_size(&block));
  print_bytes(block.raw_check, 8);

  lzma_block found = {.check = LZMA_CHECK_CRC64, .filters = chain, .header_size = block.header_size};
  MUST(lzma_block_header_decode(&found, NULL, header) == LZMA_OK &&
       lzma_block_decoder(&stream, &found) == LZMA_OK);
  printf("%u\n", ((lzma_options_lzma*)chain[0].options)->dict_size);
  free(chain[0].options);
  run(&stream, bytes, packed_size, blank(room), 30000);
  printf("%llu\n", (unsigned long long)found.compressed_size);
  lzma_end(&stream);
}

static void indexes(void) {
  size_t packed_size = 0, end = 0, start = 0;
  uint8_t *bytes = packed(&packed_size), encoded[100];
  lzma_stream stream = LZMA_STREAM_INIT;
  lzma_index *found = NULL, *again = NULL;
  MUST(lzma_file_info_decoder(&stream, &found, UINT64_MAX, packed_size) == LZMA_OK);
  stream.next_in = bytes;
  stream.avail_in = packed_size;
  MUST(lzma_code(&stream, LZMA_RUN) == LZMA_STREAM_END);
  lzma_end(&stream);
  uint64_t limit = UINT64_MAX;
  MUST(lzma_index_buffer_encode(found, encoded, &end, sizeof encoded) == LZMA_OK);
  MUST(lzma_index_buffer_decode(&again, &limit, NULL, encoded, &start, end) == LZMA_OK);
  MUST(lzma_index_append(again, NULL, 100, 200) == LZMA_OK && lzma_index_cat(found, again, NULL) == LZMA_OK);
  lzma_index_iter place;
  for (lzma_index_iter_init(&place, found); !lzma_index_iter_next(&place, LZMA_INDEX_ITER_BLOCK);) {
    const lzma_index_iter copy = place;
    printf("%llu %llu %d\n", (unsigned long long)copy.block.number_in_file,
           (unsigned long long)copy.block.uncompressed_size,
           copy.stream.flags != NULL ? (int)copy.stream.flags->check : -1);
    place = copy;
  }
  printf("%d %llu\n", lzma_index_iter_locate(&place, 5), (unsigned long long)lzma_index_file_size(found));
  lzma_index_end(found, NULL);

  lzma_index_hash* hash = lzma_index_hash_init(NULL, NULL);
  MUST(lzma_index_hash_append(hash, 100, 200) == LZMA_OK && lzma_index_hash_init(hash, NULL) == hash);
  start = 0;
  printf("%d\n", lzma_index_hash_decode(hash, encoded, &start, end));
  lzma_index_hash_end(hash, NULL);
}

static void corrupt_input(void) {
  size_t packed_size = 0;
  const uint8_t* bytes = packed(&packed_size);
  uint8_t* text = blank(room);
  lzma_stream stream = LZMA_STREAM_INIT;
  for (int turn = 0; turn < corruptions; ++turn) {
    size_t cut = packed_size;
    uint8_t* bad = corrupted(bytes, &cut);
    MUST(lzma_auto_decoder(&stream, 1 << 26, 0) == LZMA_OK);
    run(&stream, bad, cut, text, 1000 + next_random() % 50000);
    free(bad);
  }
  lzma_end(&stream);
}

#if LZMA_VERSION >= 50080002
static void bare_filters(void) {
  size_t (*const filters[])(uint32_t, uint8_t*, size_t) = {lzma_bcj_x86_encode,   lzma_bcj_arm64_encode,
                                                           lzma_bcj_riscv_encode, lzma_bcj_riscv_decode,
                                                           lzma_bcj_arm64_decode, lzma_bcj_x86_decode};
  uint8_t* code = blank(9999);
  for (size_t index = 0; index < 9999; ++index) code[index] = (uint8_t)next_random();
  for (size_t index = 0; index < sizeof filters / sizeof *filters; ++index) {
    printf("%zu\n", filters[index](64, code, 9999));
    print_digest("filtered", code, 9999);
  }
  lzma_options_lzma options;
  MUST(!lzma_lzma_preset(&options, 3));
  printf("%ju\n", (uintmax_t)lzma_mt_block_size(
                      (lzma_filter[]){{LZMA_FILTER_LZMA2, &options}, {LZMA_VLI_UNKNOWN, NULL}}));
}
#endif

int main(int argc, char** argv) {
  static const struct named_case cases[] = {
#if LZMA_VERSION >= 50080002
    NAMED(bare_filters),
#endif
    NAMED(one_stream_is_started_again),
    NAMED(filters_of_each_kind),
    NAMED(a_block_gets_its_sizes_later),
    NAMED(indexes),
    NAMED(corrupt_input)
  };
  return run_case(argc > 1 ? argv[1] : NULL, cases, sizeof cases);
}
