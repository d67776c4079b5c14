#include <compart/zstd.hpp>

#include "script.hpp"

#define Z(name) ZSTD(s.wrapped, name)

namespace {

enum class dictionary_use { none, loaded, digested, prefix };

struct frame_plan {
  bytes original, dictionary;
  dictionary_use use;
};

frame_plan plan_frame(script& s) {
  frame_plan plan{s.data(19), s.data(12), dictionary_use::none};
  plan.use = static_cast<dictionary_use>(s.below(4));
  return plan;
}

std::size_t noted(script& s, const char* what, std::size_t result) {
  s.note(what, result, Z(ZSTD_isError)(result), Z(ZSTD_getErrorName)(result),
         Z(ZSTD_getErrorString)(Z(ZSTD_getErrorCode)(result)));
  return result;
}

// A buffer whose position does not start at zero.
ZSTD_outBuffer* new_output(script& s) {
  const std::size_t skipped = s.below(5), size = skipped + s.size_up_to(17);
  return s.place(ZSTD_outBuffer{s.buffer(size), size, skipped});
}

void refill(script& s, ZSTD_inBuffer& input, std::span<const unsigned char>& rest) {
  if (input.pos != input.size) return;
  const std::size_t size = std::min(rest.size(), s.one_in(6) ? rest.size() : s.size_up_to(18));
  input = {size == 0 && s.one_in(2) ? nullptr : s.copy(rest.first(size)), size, 0};
  rest = rest.subspan(size);
}

template <class Call>
std::size_t step(script& s, const char* what, const ZSTD_inBuffer& input, bytes& collected, Call call) {
  ZSTD_outBuffer* output = new_output(s);
  const ZSTD_outBuffer before = *output;
  const void* source = input.src;
  const std::size_t result = noted(s, what, call(output));
  const auto* start = static_cast<unsigned char*>(output->dst);
  s.note("buffers", input.pos, input.size, input.src == source, output->pos, output->dst == before.dst,
         digest(start, output->pos));
  collected.insert(collected.end(), start + before.pos, start + output->pos);
  return result;
}

bytes compress_randomly(script& s, const frame_plan& plan) {
  ZSTD_CCtx* context = s.one_in(2) ? Z(ZSTD_createCCtx)() : Z(ZSTD_createCStream)();
  noted(s, "init", Z(ZSTD_initCStream)(context, s.between(-3, 5)));
  noted(s, "checksum", Z(ZSTD_CCtx_setParameter)(context, ZSTD_c_checksumFlag, s.between(0, 1)));
  if (s.one_in(5))
    noted(s, "pledge", Z(ZSTD_CCtx_setPledgedSrcSize)(context, plan.original.size() + s.below(2)));
  const unsigned char* dictionary = s.copy(plan.dictionary);
  ZSTD_CDict* digested = Z(ZSTD_createCDict)(dictionary, plan.dictionary.size(), 3);
  s.note("digested", Z(ZSTD_sizeof_CDict)(digested), Z(ZSTD_getDictID_fromCDict)(digested));
  if (plan.use == dictionary_use::loaded)
    noted(s, "load", Z(ZSTD_CCtx_loadDictionary)(context, dictionary, plan.dictionary.size()));
  if (plan.use == dictionary_use::digested) noted(s, "ref", Z(ZSTD_CCtx_refCDict)(context, digested));
  if (plan.use == dictionary_use::prefix)
    noted(s, "prefix", Z(ZSTD_CCtx_refPrefix)(context, dictionary, plan.dictionary.size()));

  bytes packed;
  std::span<const unsigned char> rest{plan.original};
  ZSTD_inBuffer& input = *s.place(ZSTD_inBuffer{});
  bool ending = false;
  for (std::size_t left = 1; Z(ZSTD_isError)(left) == 0 && (left != 0 || !ending);) {
    refill(s, input, rest);
    ending = rest.empty();
    const bool simple = s.one_in(4), flush = s.one_in(8);
    left = step(s, "compress", input, packed, [&](ZSTD_outBuffer* output) {
      if (ending && simple && input.pos == input.size) return Z(ZSTD_endStream)(context, output);
      if (!ending && simple)
        return flush ? Z(ZSTD_flushStream)(context, output) : Z(ZSTD_compressStream)(context, output, &input);
      return Z(ZSTD_compressStream2)(context, output, &input,
                                     ending  ? ZSTD_e_end
                                     : flush ? ZSTD_e_flush
                                             : ZSTD_e_continue);
    });
    // Refused in the middle of a frame, so the library goes on using the first prefix.
    if (left != 0 && !ending && s.one_in(8))
      noted(s, "late prefix",
            Z(ZSTD_CCtx_refPrefix)(context, s.copy(plan.dictionary), plan.dictionary.size() / 2));
  }
  noted(s, "reset", Z(ZSTD_CCtx_reset)(context, ZSTD_reset_session_and_parameters));
  s.note("free", Z(ZSTD_sizeof_CStream)(context), Z(ZSTD_freeCDict)(digested));
  s.note("free", Z(ZSTD_freeCStream)(context), Z(ZSTD_freeCCtx)(nullptr));
  return packed;
}

void decompress_randomly(script& s, const frame_plan& plan, const bytes& packed) {
  ZSTD_DCtx* context = s.one_in(2) ? Z(ZSTD_createDCtx)() : Z(ZSTD_createDStream)();
  noted(s, "init", Z(ZSTD_initDStream)(context));
  noted(s, "window", Z(ZSTD_DCtx_setParameter)(context, ZSTD_d_windowLogMax, s.between(18, 24)));
  const unsigned char* dictionary = s.copy(plan.dictionary);
  ZSTD_DDict* digested = Z(ZSTD_createDDict)(dictionary, plan.dictionary.size());
  if (plan.use == dictionary_use::loaded)
    noted(s, "load", Z(ZSTD_DCtx_loadDictionary)(context, dictionary, plan.dictionary.size()));
  if (plan.use == dictionary_use::digested) noted(s, "ref", Z(ZSTD_DCtx_refDDict)(context, digested));
  if (plan.use == dictionary_use::prefix)
    noted(s, "prefix", Z(ZSTD_DCtx_refPrefix)(context, dictionary, plan.dictionary.size()));

  bytes restored;
  std::span<const unsigned char> rest{packed};
  ZSTD_inBuffer& input = *s.place(ZSTD_inBuffer{});
  for (int idle = 0; idle < 4;) {
    refill(s, input, rest);
    const std::size_t left = step(s, "decompress", input, restored, [&](ZSTD_outBuffer* output) {
      return Z(ZSTD_decompressStream)(context, output, &input);
    });
    if (Z(ZSTD_isError)(left) != 0) break;
    idle += rest.empty() && input.pos == input.size ? 1 : 0;
  }
  s.note("free", Z(ZSTD_sizeof_DStream)(context), Z(ZSTD_freeDDict)(digested));
  s.note("free", Z(ZSTD_freeDStream)(context));
}

}  // namespace

TEST_CASE("zstd's streams behave as the plain library's", "[any][property]") {
  check_script([](script& s) {
    const frame_plan plan = plan_frame(s);
    bytes packed = compress_randomly(s, plan);
    s.maybe_corrupt(packed);
    decompress_randomly(s, plan, packed);
  });
}

TEST_CASE("zstd's one-call functions behave as the plain library's", "[any][property]") {
  check_script([](script& s) {
    const frame_plan plan = plan_frame(s);
    const std::size_t size = plan.original.size(), dictionary_size = plan.dictionary.size();
    const unsigned char *source = s.copy(plan.original), *dictionary = s.copy(plan.dictionary);
    const std::size_t room = s.one_in(5) ? s.size_up_to(12) : Z(ZSTD_compressBound)(size);
    unsigned char* target = s.buffer(room);
    ZSTD_CCtx* packer = Z(ZSTD_createCCtx)();
    ZSTD_CDict* for_packing = Z(ZSTD_createCDict)(dictionary, dictionary_size, 2);
    const std::size_t way = s.below(5);
    const std::size_t packed_size = noted(
        s, "compress",
        way == 0   ? Z(ZSTD_compress)(target, room, source, size, 1)
        : way == 1 ? Z(ZSTD_compressCCtx)(packer, target, room, source, size, 2)
        : way == 2 ? Z(ZSTD_compress2)(packer, target, room, source, size)
        : way == 3
            ? Z(ZSTD_compress_usingDict)(packer, target, room, source, size, dictionary, dictionary_size, 3)
            : Z(ZSTD_compress_usingCDict)(packer, target, room, source, size, for_packing));
    s.note("free", Z(ZSTD_freeCCtx)(packer), Z(ZSTD_freeCDict)(for_packing));
    bytes packed{target, target + (Z(ZSTD_isError)(packed_size) != 0 ? 0 : packed_size)};
    s.note("packed", digest(packed.data(), packed.size()));

    s.maybe_corrupt(packed);
    const unsigned char* frame = s.copy(packed);
    s.note("frame", Z(ZSTD_getFrameContentSize)(frame, packed.size()),
           Z(ZSTD_findFrameCompressedSize)(frame, packed.size()),
           Z(ZSTD_getDictID_fromFrame)(frame, packed.size()), Z(ZSTD_decompressBound)(frame, packed.size()),
           Z(ZSTD_getDictID_fromDict)(dictionary, dictionary_size),
           Z(ZSTD_dParam_getBounds)(ZSTD_d_windowLogMax).upperBound);
    const std::size_t capacity = s.one_in(5) ? s.size_up_to(12) : size;
    unsigned char* restored = s.buffer(capacity);
    ZSTD_DCtx* unpacker = Z(ZSTD_createDCtx)();
    ZSTD_DDict* for_unpacking = Z(ZSTD_createDDict)(dictionary, dictionary_size);
    const std::size_t restored_size =
        noted(s, "decompress",
              way == 0   ? Z(ZSTD_decompress)(restored, capacity, frame, packed.size())
              : way <= 2 ? Z(ZSTD_decompressDCtx)(unpacker, restored, capacity, frame, packed.size())
              : way == 3 ? Z(ZSTD_decompress_usingDict)(unpacker, restored, capacity, frame, packed.size(),
                                                        dictionary, dictionary_size)
                         : Z(ZSTD_decompress_usingDDict)(unpacker, restored, capacity, frame, packed.size(),
                                                         for_unpacking));
    if (Z(ZSTD_isError)(restored_size) == 0) s.note("restored", digest(restored, restored_size));
    s.note("free", Z(ZSTD_freeDCtx)(unpacker), Z(ZSTD_freeDDict)(for_unpacking));
  });
}

TEST_CASE("zstd with worker threads gives the plain library's bytes", "[any][timing]") {
  const bytes text = sample_text(std::size_t{3} << 20, 5);
  const auto pack = [&](bool wrapped) {
    script s{1, wrapped};
    ZSTD_CCtx* context = Z(ZSTD_createCCtx)();
    CHECK(Z(ZSTD_CCtx_setParameter)(context, ZSTD_c_nbWorkers, 3) == 3);
    Z(ZSTD_CCtx_setParameter)(context, ZSTD_c_jobSize, 1 << 19);
    const compart::safe_vector<unsigned char> source{text.begin(), text.end()};
    compart::safe_vector<unsigned char> chunk(std::size_t{16} << 10);
    bytes packed;
    ZSTD_inBuffer input{source.data(), source.size(), 0};
    for (std::size_t left = 1; left != 0;) {
      ZSTD_outBuffer output{chunk.data(), chunk.size(), 0};
      left = Z(ZSTD_compressStream2)(context, &output, &input, ZSTD_e_end);
      REQUIRE(Z(ZSTD_isError)(left) == 0);
      packed.insert(packed.end(), chunk.data(), chunk.data() + output.pos);
    }
    Z(ZSTD_freeCCtx)(context);
    return packed;
  };
  CHECK((pack(true) == pack(false)));
}

#undef Z
