#include <compart/zlib.hpp>

#include "script.hpp"

#define Z(name) ZLIB(s.wrapped, name)

namespace {

void note_stream(script& s, const char* what, long status, const z_stream& stream) {
  s.note(what, status, stream.avail_in, stream.avail_out, stream.total_in, stream.total_out, stream.adler,
         or_null(stream.msg));
}

// Blocks from the hooks are in SAFE or SHARED too, and must come back as they were given.
struct hook_state {
  script* owner;
  int live = 0;
};

z_stream* new_stream(script& s) {
  // The buffer fields stay garbage.
  auto* stream = static_cast<z_stream*>(s.raw(sizeof(z_stream)));
  stream->next_out = s.buffer(1);
  stream->zalloc = nullptr;
  stream->zfree = nullptr;
  stream->opaque = nullptr;
  stream->adler = 0;
  if (s.one_in(2)) return stream;
  stream->opaque = s.place(hook_state{&s});
  stream->zalloc = [](void* opaque, uInt count, uInt size) -> void* {
    auto& state = *static_cast<hook_state*>(opaque);
    auto* block = static_cast<long*>(state.owner->raw(std::size_t{count} * size + 16));
    block[0] = ++state.live;
    return block + 2;
  };
  stream->zfree = [](void* opaque, void* block) {
    static_cast<hook_state*>(opaque)->owner->note("freed", static_cast<long*>(block)[-2]);
  };
  return stream;
}

// One call with a fresh output buffer.
template <class Call>
int step(script& s, const char* what, z_stream& stream, bytes& output, Call call) {
  const std::size_t room = s.size_up_to(15);
  Bytef* const start = stream.next_out = s.buffer(room);
  stream.avail_out = static_cast<uInt>(room);
  const Bytef* const input_end = stream.next_in + stream.avail_in;
  const int status = call();
  note_stream(s, what, status, stream);
  s.note("output", stream.next_out - start, input_end - stream.next_in,
         digest(start, room - stream.avail_out));
  output.insert(output.end(), start, stream.next_out);
  return status;
}

void refill(script& s, z_stream& stream, std::span<const unsigned char>& rest) {
  if (stream.avail_in != 0) return;
  const std::size_t size = std::min(rest.size(), s.one_in(8) ? rest.size() : s.size_up_to(17));
  stream.next_in = size == 0 && s.one_in(2) ? nullptr : s.copy(rest.first(size));
  stream.avail_in = static_cast<uInt>(size);
  rest = rest.subspan(size);
}

void note_dictionary(script& s, z_stream* stream, decltype(deflateGetDictionary)* get) {
  Bytef* window = s.one_in(4) ? nullptr : s.buffer(32'768);
  uInt* size = s.one_in(4) ? nullptr : s.place(0U);
  const int status = get(stream, window, size);
  s.note("dictionary", status, size != nullptr ? *size : 0, window != nullptr ? digest(window, 32'768) : 0);
}

z_stream* switch_to_copy(script& s, z_stream* stream, decltype(deflateCopy)* copy,
                         decltype(deflateEnd)* end) {
  z_stream* second = new_stream(s);
  s.note("copy", copy(second, stream));
  s.note("same", second->next_in == stream->next_in, second->zalloc == stream->zalloc,
         second->opaque == stream->opaque);
  s.note("end", end(stream));
  return second;
}

z_stream* meddle_with_deflate(script& s, z_stream* stream, bytes& packed) {
  switch (s.below(24)) {
    case 0: return switch_to_copy(s, stream, Z(deflateCopy), Z(deflateEnd));
    case 1:
      step(s, "params", *stream, packed,
           [&, level = s.between(0, 9)] { return Z(deflateParams)(stream, level, Z_FILTERED); });
      break;
    case 2: note_dictionary(s, stream, Z(deflateGetDictionary)); break;
    case 3: s.note("bound", Z(deflateBound)(stream, 1'000), Z(deflateTune)(stream, 8, 16, 64, 64)); break;
    case 4: {
      unsigned* pending = s.place(0U);
      int* bits = s.place(0);
      s.note("pending", Z(deflatePending)(stream, pending, bits));
      s.note("pending", *pending, *bits);
      break;
    }
    case 5: s.note("wrong end", Z(inflateEnd)(stream)); break;
    default: break;
  }
  return stream;
}

bytes deflate_randomly(script& s, const bytes& original, int window_bits, const bytes& dictionary) {
  z_stream* stream = new_stream(s);
  const int level = s.between(0, 9), memory = s.between(1, 9);
  s.note("init", Z(deflateInit2_)(stream, level, Z_DEFLATED, window_bits, memory, Z_DEFAULT_STRATEGY,
                                  s.text(ZLIB_VERSION), sizeof(z_stream)));
  if (s.one_in(6)) s.note("reset", Z(deflateReset)(stream), Z(deflatePrime)(stream, 0, 0));
  if (!dictionary.empty())
    s.note("set", Z(deflateSetDictionary)(stream, s.copy(dictionary), static_cast<uInt>(dictionary.size())));
  if (s.one_in(2)) {
    gz_header header{};
    header.extra_len = static_cast<uInt>(s.size_up_to(9));
    header.extra = s.one_in(2) ? s.buffer(header.extra_len) : nullptr;
    header.name = s.one_in(2) ? reinterpret_cast<Bytef*>(s.text("a file name")) : nullptr;
    header.comment = s.one_in(2) ? reinterpret_cast<Bytef*>(s.text("a comment")) : nullptr;
    s.note("header", Z(deflateSetHeader)(stream, s.place(header)));
  }
  bytes packed;
  std::span<const unsigned char> rest{original};
  stream->avail_in = 0;
  for (int status = Z_OK; status == Z_OK || status == Z_BUF_ERROR;) {
    refill(s, *stream, rest);
    const int flush = rest.empty()  ? Z_FINISH
                      : s.one_in(5) ? s.between(Z_PARTIAL_FLUSH, Z_FULL_FLUSH)
                                    : Z_NO_FLUSH;
    if (flush != Z_FINISH) stream = meddle_with_deflate(s, stream, packed);
    status = step(s, "deflate", *stream, packed, [&] { return Z(deflate)(stream, flush); });
  }
  s.note("end", Z(deflateEnd)(stream));
  s.note("ended twice", Z(deflateEnd)(stream));
  return packed;
}

gz_header* ask_for_header(script& s, z_stream* stream) {
  gz_header header{};
  header.extra = s.buffer(header.extra_max = 600);
  header.name = s.buffer(header.name_max = static_cast<uInt>(s.below(20)));
  header.comment = s.one_in(2) ? s.buffer(header.comm_max = 20) : nullptr;
  gz_header* placed = s.place(header);
  s.note("get header", Z(inflateGetHeader)(stream, placed));
  return placed;
}

void note_header(script& s, const gz_header& header) {
  const auto content = [](const Bytef* field, uInt size) {
    return field != nullptr ? digest(field, size) : 0;
  };
  s.note("header", header.done, header.extra_len, content(header.extra, header.extra_max),
         content(header.name, header.name_max), content(header.comment, header.comm_max));
}

void inflate_randomly(script& s, const bytes& packed, int window_bits, const bytes& dictionary) {
  z_stream* stream = new_stream(s);
  stream->next_in = nullptr;
  stream->avail_in = 0;
  s.note("init", Z(inflateInit2_)(stream, window_bits, s.text(ZLIB_VERSION), sizeof(z_stream)));
  if (s.one_in(6)) s.note("reset", Z(inflateReset2)(stream, window_bits), Z(inflateValidate)(stream, 1));
  const auto set_dictionary = [&] {
    return Z(inflateSetDictionary)(stream, s.copy(dictionary), static_cast<uInt>(dictionary.size()));
  };
  if (window_bits < 0) s.note("set", set_dictionary());
  const gz_header* header = s.one_in(2) ? ask_for_header(s, stream) : nullptr;
  bytes restored;
  std::span<const unsigned char> rest{packed};
  for (int idle = 0; idle < 8;) {
    refill(s, *stream, rest);
    const int flush = s.one_in(4) ? s.between(Z_SYNC_FLUSH, Z_TREES) : Z_NO_FLUSH;
    int status = step(s, "inflate", *stream, restored, [&] { return Z(inflate)(stream, flush); });
    if (header != nullptr) note_header(s, *header);
    if (status == Z_NEED_DICT) status = set_dictionary();
    if (status == Z_DATA_ERROR) note_stream(s, "sync", status = Z(inflateSync)(stream), *stream);
    if (status != Z_OK && (status != Z_BUF_ERROR || rest.empty())) ++idle;
    if (s.one_in(16)) stream = switch_to_copy(s, stream, Z(inflateCopy), Z(inflateEnd));
    if (s.one_in(16)) note_dictionary(s, stream, Z(inflateGetDictionary));
    if (s.one_in(8))
      s.note("state", Z(inflateMark)(stream), Z(inflateSyncPoint)(stream), Z(inflateCodesUsed)(stream));
  }
  s.note("end", Z(inflateEnd)(stream));
}

struct back_state {
  script* owner;
  std::span<const unsigned char> rest;
  const Bytef* window;
  const Bytef* input_end;
};

unsigned supply(void* user, unsigned char** data) {
  auto& state = *static_cast<back_state*>(user);
  const std::size_t size = std::min(state.rest.size(), 1 + state.owner->size_up_to(14));
  *data = state.owner->copy(state.rest.first(size));
  state.input_end = *data + size;
  state.rest = state.rest.subspan(size);
  return static_cast<unsigned>(size);
}

int consume(void* user, unsigned char* data, unsigned size) {
  auto& state = *static_cast<back_state*>(user);
  state.owner->note("back output", data - state.window, size, digest(data, size));
  return state.owner->one_in(30) ? 1 : 0;
}

}  // namespace

TEST_CASE("zlib's streams behave as the plain library's", "[any][property]") {
  check_script([](script& s) {
    const int window_bits = std::array{15, 31, 31, -15, 9}[s.below(5)];
    const bytes original = s.data(18), dictionary = s.one_in(3) ? s.data(12) : bytes{};
    bytes packed = deflate_randomly(s, original, window_bits, dictionary);
    s.maybe_corrupt(packed);
    inflate_randomly(s, packed, window_bits, dictionary);
  });
}

TEST_CASE("inflateBack behaves as the plain library's", "[any][property]") {
  check_script([](script& s) {
    bytes packed = deflate_randomly(s, s.data(18), -15, {});
    packed.insert(packed.end(), s.below(10), 'x');
    s.maybe_corrupt(packed);
    z_stream* stream = new_stream(s);
    // A corrupt stream can make zlib read the window before writing it, and a copy starts as zeros.
    Bytef* window = s.copy(bytes(32'768));
    s.note("init", Z(inflateBackInit_)(stream, 15, window, s.text(ZLIB_VERSION), sizeof(z_stream)));
    back_state* state = s.place(back_state{&s, packed, window, nullptr});
    stream->next_in = nullptr;
    if (s.one_in(2)) stream->avail_in = supply(state, &stream->next_in);
    const int status = Z(inflateBack)(stream, supply, state, consume, state);
    s.note("back", status, stream->avail_in,
           stream->next_in != nullptr ? state->input_end - stream->next_in : -1, or_null(stream->msg));
    s.note("end", Z(inflateBackEnd)(stream));
  });
}

TEST_CASE("zlib's one-call functions behave as the plain library's", "[any][property]") {
  check_script([](script& s) {
    const bytes original = s.data(17);
    const Bytef* source = s.copy(original);
    const auto size = static_cast<uInt>(original.size());
    s.note("sums", Z(crc32)(1, source, size), Z(crc32_z)(2, source, size), Z(adler32)(3, source, size),
           Z(adler32_z)(4, source, size), Z(crc32)(0, nullptr, 0), Z(crc32_combine)(5, 6, size),
           Z(adler32_combine)(7, 8, size), Z(get_crc_table)()[size % 256]);
    s.note("names", Z(zlibVersion)(), Z(zError)(s.between(-6, 2)), Z(zlibCompileFlags)());

    uLongf* packed_size = s.place(s.one_in(5) ? s.size_up_to(12) : Z(compressBound)(size));
    Bytef* target = s.buffer(*packed_size);
    s.note("compress", s.one_in(2) ? Z(compress)(target, packed_size, source, size)
                                   : Z(compress2)(target, packed_size, source, size, s.between(-2, 10)));
    bytes packed{target, target + *packed_size};
    s.note("packed", packed.size(), digest(packed.data(), packed.size()));

    s.maybe_corrupt(packed);
    uLongf* restored_size = s.place(s.one_in(5) ? s.size_up_to(12) : size);
    uLong* read = s.place(packed.size());
    Bytef* restored = s.buffer(*restored_size);
    s.note("uncompress", s.one_in(2) ? Z(uncompress)(restored, restored_size, s.copy(packed), *read)
                                     : Z(uncompress2)(restored, restored_size, s.copy(packed), read));
    s.note("restored", *read, *restored_size, digest(restored, *restored_size));
  });
}

#undef Z
