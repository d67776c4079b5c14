#include <compart/zstd.hpp>

#include "script.hpp"

#define CALL(name) ZSTD(s.wrapped, name)

namespace zstd_experimental {

// Empty if the call failed.
bytes noted(script& s, const char* what, const unsigned char* output, std::size_t result) {
  s.note(what, result);
  if (CALL(ZSTD_isError)(result) != 0) return {};
  s.note_memory(what, output, result);
  return {output, output + result};
}

bytes compressed(script& s, ZSTD_CCtx* context, const bytes& content) {
  const std::size_t room = content.size() + 500;
  ZSTD_outBuffer output{s.buffer(room), room, 0};
  ZSTD_inBuffer input{s.copy(content), content.size(), 0};
  s.note("stream", CALL(ZSTD_compressStream)(context, &output, &input), CALL(ZSTD_toFlushNow)(context));
  s.note("end", CALL(ZSTD_endStream)(context, &output));
  return noted(s, "frame", static_cast<unsigned char*>(output.dst), output.pos);
}

void note_decompressed(script& s, ZSTD_DCtx* context, const bytes& frame, std::size_t size) {
  ZSTD_outBuffer output{s.buffer(size), size, 0};
  ZSTD_inBuffer input{s.copy(frame), frame.size(), 0};
  s.note("decompress", CALL(ZSTD_decompressStream)(context, &output, &input));
  s.note_memory("content", static_cast<unsigned char*>(output.dst), output.pos);
}

void look_at_frames(script& s) {
  const bytes content = s.data(12);
  const std::size_t room = s.one_in(5) ? s.below(20) : content.size() + 100;
  unsigned char* place = s.buffer(room);
  bytes frame =
      noted(s, "frame", place,
            s.one_in(2) ? CALL(ZSTD_writeSkippableFrame)(place, room, s.copy(content), content.size(),
                                                         static_cast<unsigned>(s.below(18)))
                        : CALL(ZSTD_compress)(place, room, s.copy(content), content.size(), 1));
  s.maybe_corrupt(frame);
  const unsigned char* start = s.copy(frame);
  s.note("kind", CALL(ZSTD_isFrame)(start, frame.size()), CALL(ZSTD_isSkippableFrame)(start, frame.size()));
  s.note("sizes", CALL(ZSTD_frameHeaderSize)(start, frame.size()),
         CALL(ZSTD_findDecompressedSize)(start, frame.size()),
         CALL(ZSTD_decompressionMargin)(start, frame.size()));
  // zstd 1.5.4 reads a header of 8 bytes before it looks at the size.
  if (frame.size() >= 8) {
    auto* variant = s.unset_or_null<unsigned>();
    noted(s, "skipped", place, CALL(ZSTD_readSkippableFrame)(place, room, variant, start, frame.size()));
    s.note_memory("variant", variant);
  }
  const int level = s.between(1, 9);
  s.note("estimates", CALL(ZSTD_estimateCCtxSize)(level), CALL(ZSTD_estimateCStreamSize)(level),
         CALL(ZSTD_estimateCDictSize)(room, level), CALL(ZSTD_estimateDCtxSize)(),
         CALL(ZSTD_estimateDStreamSize)(room), CALL(ZSTD_estimateDDictSize)(room, ZSTD_dlm_byCopy),
         CALL(ZSTD_decodingBufferSize_min)(1 << 20, room));
}

void use_parameters(script& s) {
  ZSTD_CCtx_params* parameters = CALL(ZSTD_createCCtxParams)();
  ZSTD_CCtx* packer = CALL(ZSTD_createCCtx)();
  ZSTD_DCtx* unpacker = CALL(ZSTD_createDCtx)();
  s.note("init", CALL(ZSTD_CCtxParams_init)(parameters, s.between(1, 5)));
  if (s.one_in(3)) s.note("reset", CALL(ZSTD_CCtxParams_reset)(parameters));
  s.note("estimate", CALL(ZSTD_estimateCCtxSize_usingCCtxParams)(parameters));
  s.note("use", CALL(ZSTD_CCtx_setParametersUsingCCtxParams)(packer, parameters));
  s.note("limits", CALL(ZSTD_DCtx_setFormat)(unpacker, s.one_of({ZSTD_f_zstd1, ZSTD_f_zstd1_magicless})),
         CALL(ZSTD_DCtx_setMaxWindowSize)(unpacker, std::size_t{1} << s.between(8, 24)));
  int* answers = s.unset<int>(3);
  const auto asked = s.one_in(4) ? static_cast<ZSTD_cParameter>(99) : ZSTD_c_compressionLevel;
  s.note("get", CALL(ZSTD_CCtxParams_getParameter)(parameters, asked, answers),
         CALL(ZSTD_CCtx_getParameter)(packer, asked, answers + 1),
         CALL(ZSTD_DCtx_getParameter)(unpacker, s.one_of({ZSTD_d_windowLogMax, ZSTD_d_format}), answers + 2));
  s.note_memory("answers", answers, 3);
  s.note("free", CALL(ZSTD_freeCCtxParams)(parameters), CALL(ZSTD_freeCCtx)(packer),
         CALL(ZSTD_freeDCtx)(unpacker));
}

std::size_t load(script& s, ZSTD_CCtx* context, const bytes& dictionary, const ZSTD_CDict* digested) {
  const unsigned char* start = s.copy(dictionary);
  const std::size_t size = dictionary.size();
  switch (s.below(6)) {
    case 0: return CALL(ZSTD_CCtx_loadDictionary_byReference)(context, start, size);
    case 1:
      return CALL(ZSTD_CCtx_loadDictionary_advanced)(
          context, start, size, s.one_of({ZSTD_dlm_byCopy, ZSTD_dlm_byRef}), ZSTD_dct_auto);
    case 2: return CALL(ZSTD_CCtx_refPrefix_advanced)(context, start, size, ZSTD_dct_rawContent);
    case 3: return CALL(ZSTD_initCStream_usingDict)(context, start, size, 2);
    case 4: return CALL(ZSTD_initCStream_usingCDict)(context, digested);
    default: return CALL(ZSTD_initCStream_srcSize)(context, 2, ZSTD_CONTENTSIZE_UNKNOWN);
  }
}

std::size_t load(script& s, ZSTD_DCtx* context, const bytes& dictionary, const ZSTD_DDict* digested) {
  const unsigned char* start = s.copy(dictionary);
  const std::size_t size = dictionary.size();
  switch (s.below(5)) {
    case 0: return CALL(ZSTD_DCtx_loadDictionary_byReference)(context, start, size);
    case 1:
      return CALL(ZSTD_DCtx_loadDictionary_advanced)(
          context, start, size, s.one_of({ZSTD_dlm_byCopy, ZSTD_dlm_byRef}), ZSTD_dct_auto);
    case 2: return CALL(ZSTD_DCtx_refPrefix_advanced)(context, start, size, ZSTD_dct_rawContent);
    case 3: return CALL(ZSTD_initDStream_usingDict)(context, start, size);
    default: return CALL(ZSTD_initDStream_usingDDict)(context, digested);
  }
}

// The content repeats the dictionary, so a dictionary that is gone shows in the bytes.
void use_dictionaries(script& s) {
  const bytes dictionary = sample_text(100 + s.size_up_to(13), static_cast<unsigned>(s.below(100)));
  ZSTD_CDict* for_packer = CALL(ZSTD_createCDict_byReference)(s.copy(dictionary), dictionary.size(), 2);
  ZSTD_DDict* for_unpacker = CALL(ZSTD_createDDict_byReference)(s.copy(dictionary), dictionary.size());
  ZSTD_CCtx* packer = CALL(ZSTD_createCCtx)();
  ZSTD_DCtx* unpacker = CALL(ZSTD_createDCtx)();
  for (int round = 0; round < 3; ++round) {
    s.note("reset", CALL(ZSTD_resetCStream)(packer, 0), CALL(ZSTD_resetDStream)(unpacker));
    if (round == 0 || s.one_in(2)) {
      s.note("load", load(s, packer, dictionary, for_packer));
      s.note("load", load(s, unpacker, dictionary, for_unpacker));
    }
    note_decompressed(s, unpacker, compressed(s, packer, dictionary), dictionary.size());
  }
  s.note("free", CALL(ZSTD_freeCCtx)(packer), CALL(ZSTD_freeDCtx)(unpacker));
  s.note("free", CALL(ZSTD_freeCDict)(for_packer), CALL(ZSTD_freeDDict)(for_unpacker));
}

// Finds a run of one byte at the start, if there is one.
std::size_t produce(void* state, ZSTD_Sequence* sequences, std::size_t capacity, const void* source,
                    std::size_t size, const void* dictionary, std::size_t dictionary_size, int level,
                    std::size_t window) {
  script& s = *current_script;
  const auto* start = static_cast<const unsigned char*>(source);
  s.note("produce", static_cast<const char*>(state), capacity, dictionary == nullptr, dictionary_size, level,
         window);
  s.note_memory("source", start, size);
  if (s.one_in(4)) return ZSTD_SEQUENCE_PRODUCER_ERROR;
  const auto run = static_cast<unsigned>(
      std::find_if(start, start + size, [&](auto each) { return each != *start; }) - start);
  sequences[0] = {1, 1, run - 1, 0};
  sequences[1] = {0, static_cast<unsigned>(size) - run, 0, 0};
  return 2;
}

void use_sequences(script& s) {
  bytes content = s.data(13);
  content.insert(content.begin(), 40, '=');
  const unsigned char* source = s.copy(content);
  const std::size_t capacity = CALL(ZSTD_sequenceBound)(content.size()), room = content.size() + 500;
  auto* sequences = s.unset<ZSTD_Sequence>(capacity);
  ZSTD_CCtx *finder = CALL(ZSTD_createCCtx)(), *packer = CALL(ZSTD_createCCtx)();
  std::size_t count = CALL(ZSTD_generateSequences)(finder, sequences, capacity, source, content.size());
  s.note("found", count);
  count = CALL(ZSTD_mergeBlockDelimiters)(sequences, CALL(ZSTD_isError)(count) != 0 ? 0 : count);
  s.note_memory("merged", sequences, count);
  unsigned char* frame = s.buffer(room);
  noted(s, "from sequences", frame,
        CALL(ZSTD_compressSequences)(packer, frame, room, sequences, count, source, content.size()));

  s.note("reset", CALL(ZSTD_CCtx_reset)(packer, ZSTD_reset_session_and_parameters));
  s.note("fallback", CALL(ZSTD_CCtx_setParameter)(packer, ZSTD_c_enableSeqProducerFallback, s.between(0, 1)));
  CALL(ZSTD_registerSequenceProducer)(packer, s.text("state"), produce);
  noted(s, "produced", frame, CALL(ZSTD_compress2)(packer, frame, room, source, content.size()));
  s.note("free", CALL(ZSTD_freeCCtx)(finder), CALL(ZSTD_freeCCtx)(packer));
}

void train(script& s) {
  const auto count = static_cast<unsigned>(s.one_in(5) ? 2 : s.between(30, 60));
  auto* sizes = s.unset<std::size_t>(count);
  std::size_t total = 0;
  for (std::size_t& each : std::span{sizes, count}) total += each = 100 + s.below(200);
  const unsigned char* samples = s.copy(sample_text(total, static_cast<unsigned>(s.below(100))));
  constexpr std::size_t room = 2'000;
  unsigned char* dictionary = s.buffer(room);
  std::size_t result = 0;
  if (const std::size_t way = s.below(4); way == 0) {
    result = CALL(ZDICT_trainFromBuffer)(dictionary, room, samples, sizes, count);
  } else if (way == 1) {
    auto* tried = s.place(ZDICT_cover_params_t{0, 8, 2, 0, 0, 0, 0, {}});
    result = CALL(ZDICT_optimizeTrainFromBuffer_cover)(dictionary, room, samples, sizes, count, tried);
    s.note("best", tried->k, tried->d, tried->splitPoint);
  } else if (way == 2) {
    auto* tried = s.place(ZDICT_fastCover_params_t{0, 8, 12, 2, 0, 0, 0, 0, 0, {}});
    result = CALL(ZDICT_optimizeTrainFromBuffer_fastCover)(dictionary, room, samples, sizes, count, tried);
    s.note("best", tried->k, tried->d, tried->accel);
  } else {
    std::copy_n(samples, 200, dictionary + room - 200);
    result = CALL(ZDICT_addEntropyTablesFromBuffer)(dictionary, 200, room, samples, sizes, count);
  }
  s.note("trained", CALL(ZDICT_isError)(result), CALL(ZDICT_getErrorName)(result));
  const std::size_t size = noted(s, "dictionary", dictionary, result).size();
  s.note("header", CALL(ZDICT_getDictID)(dictionary, size), CALL(ZDICT_getDictHeaderSize)(dictionary, size));
}

TEST_CASE("zstd measures frames and skips them as the plain library does", "[any][property]") {
  check_script(look_at_frames, 60);
}

TEST_CASE("zstd gives back its parameters as the plain library does", "[any][property]") {
  check_script(use_parameters, 30);
}

TEST_CASE("zstd goes on using a dictionary that it did not copy, as the plain library does",
          "[any][property]") {
  check_script(use_dictionaries, 60);
}

TEST_CASE("zstd gives and takes sequences as the plain library does", "[any][property]") {
  check_script(use_sequences, 40);
}

TEST_CASE("zstd trains the plain library's dictionaries", "[any][property]") { check_script(train, 20); }

}  // namespace zstd_experimental

#undef CALL
