// What an application adds to libpng: allocator hooks, its own transformations, and the rarer chunks.

#include <compart/png.hpp>
#include <csetjmp>
#include <map>

#include "script.hpp"

#define CALL(name) PLAIN_OR_WRAPPED(s.wrapped, "libpng16.so.16", name)

namespace png_extensions {

// Hooks that know each of their blocks, none of which free() would take.
struct pool {
  std::map<void*, std::size_t> live;
  int until_refusal = -1;
};

pool& pool_of(const script& s, png_structp png) { return **static_cast<pool**>(CALL(png_get_mem_ptr)(png)); }

void* allocate(png_structp png, png_alloc_size_t size) {
  script& s = *current_script;
  pool& blocks = pool_of(s, png);
  s.note("allocate", size);
  if (blocks.until_refusal-- == 0) return nullptr;
  void* block = s.buffer(size + 16) + 16;
  blocks.live[block] = size;
  return block;
}

void release(png_structp png, void* block) {
  script& s = *current_script;
  const auto found = pool_of(s, png).live.extract(block);
  found.empty() ? s.note("release of an unknown block") : s.note("release", found.mapped());
}

void on_warning(png_structp /*png*/, const char* message) { current_script->note("message", message); }

void on_error(png_structp png, const char* message) {
  const script& s = *current_script;
  on_warning(png, message);
  CALL(png_longjmp)(png, 1);
}

struct codec {
  png_structp png = nullptr;
  png_infop info = nullptr;
  pool blocks;
  bytes file;
  std::size_t position = 0;
};

template <bool Reads>
void transfer(png_structp png, png_bytep data, std::size_t size) {
  const script& s = *current_script;
  codec& own = *static_cast<codec*>(CALL(png_get_io_ptr)(png));
  if (!Reads) return (void)own.file.insert(own.file.end(), data, data + size);
  if (size > own.file.size() - own.position) CALL(png_error)(png, "no more");
  std::memcpy(data, own.file.data() + std::exchange(own.position, own.position + size), size);
}

void begin(script& s, codec& own, bool reads, bool has_hooks) {
  const auto create = reads ? CALL(png_create_read_struct_2) : CALL(png_create_write_struct_2);
  own.png = create(PNG_LIBPNG_VER_STRING, nullptr, on_error, on_warning, s.place(&own.blocks),
                   has_hooks ? allocate : nullptr, has_hooks ? release : nullptr);
  own.info = CALL(png_create_info_struct)(own.png);
  reads ? CALL(png_set_read_fn)(own.png, &own, transfer<true>)
        : CALL(png_set_write_fn)(own.png, &own, transfer<false>, [](png_structp) {});
}

void attempt(script& s, codec& own, void (*body)(script&, codec&)) {
  if (own.info == nullptr) return s.note("not begun");
  std::jmp_buf* const target = CALL(png_set_longjmp_fn)(own.png, std::longjmp, sizeof(std::jmp_buf));
  if (setjmp(*target) != 0) return s.note("failed");
  body(s, own);
}

void end(script& s, codec& own, bool reads) {
  reads ? CALL(png_destroy_read_struct)(&own.png, &own.info, nullptr)
        : CALL(png_destroy_write_struct)(&own.png, &own.info);
  s.note("left", own.blocks.live.size());
}

void write_and_read(script& s, void (*write)(script&, codec&), void (*read)(script&, codec&),
                    bool may_refuse) {
  codec own;
  for (const bool reads : {false, true}) {
    own.blocks.until_refusal = may_refuse && s.one_in(4) ? s.between(0, 12) : -1;
    begin(s, own, reads, may_refuse || s.one_in(2));
    attempt(s, own, reads ? read : write);
    end(s, own, reads);
    s.note_memory("file", own.file.data(), own.file.size());
  }
}

template <class T>
T* random_array(script& s, std::size_t count) {
  return reinterpret_cast<T*>(s.random_bytes(count * sizeof(T)));
}

void set_header(script& s, const codec& own, int type, int interlace) {
  const auto width = static_cast<png_uint_32>(s.between(1, 12)),
             height = static_cast<png_uint_32>(s.between(1, 5));
  CALL(png_set_IHDR)(own.png, own.info, width, height, 8, type, interlace, 0, 0);
  CALL(png_set_compression_mem_level)(own.png, 1);
}

png_bytepp random_rows(script& s, const codec& own) {
  const std::size_t height = CALL(png_get_image_height)(own.png, own.info);
  auto* rows = s.unset<png_bytep>(height);
  for (png_bytep& row : std::span{rows, height})
    row = random_array<png_byte>(s, CALL(png_get_rowbytes)(own.png, own.info));
  return rows;
}

void note_rows(script& s, const codec& own, png_bytepp rows) {
  for (png_bytep row : std::span{rows, CALL(png_get_image_height)(own.png, own.info)})
    s.note_memory("row", row, CALL(png_get_rowbytes)(own.png, own.info));
}

// Allocator hooks

void use_blocks(script& s, codec& own) {
  const std::size_t size = 1 + s.size_up_to(8);
  auto* block = static_cast<png_bytep>(CALL(png_calloc)(own.png, size));
  s.note("is the hook's", own.blocks.live.contains(block));
  s.note_memory("cleared", block, size);
  s.one_in(3) ? release(own.png, block) : CALL(png_free)(own.png, block);
  block = static_cast<png_bytep>((s.one_in(2) ? CALL(png_malloc) : CALL(png_malloc_warn))(own.png, size));
  s.note_memory("as the hook left it", block, size);
  CALL(png_free)(own.png, block);
  CALL(png_free)(own.png, allocate(own.png, size));
  void* plain = CALL(png_malloc_default)(own.png, size);
  s.one_in(2) ? std::free(plain) : CALL(png_free_default)(own.png, plain);
}

void write_own_rows(script& s, codec& own) {
  set_header(s, own, PNG_COLOR_TYPE_RGB, s.between(0, 1));
  use_blocks(s, own);
  const std::size_t height = CALL(png_get_image_height)(own.png, own.info);
  const std::size_t size = CALL(png_get_rowbytes)(own.png, own.info);
  for (int round = s.between(1, 2); round != 0; --round) {
    auto* rows = static_cast<png_bytepp>(CALL(png_malloc)(own.png, height * sizeof(png_bytep)));
    for (png_bytep& row : std::span{rows, height}) {
      row = static_cast<png_bytep>(CALL(png_malloc)(own.png, size));
      std::memcpy(row, random_array<png_byte>(s, size), size);
    }
    CALL(png_set_rows)(own.png, own.info, rows);
    CALL(png_data_freer)(own.png, own.info, PNG_DESTROY_WILL_FREE_DATA, PNG_FREE_ROWS);
  }
  CALL(png_write_png)(own.png, own.info, PNG_TRANSFORM_IDENTITY, nullptr);
  if (s.one_in(3)) CALL(png_free_data)(own.png, own.info, PNG_FREE_ROWS, -1);
}

void read_whole(script& s, codec& own) {
  CALL(png_read_png)(own.png, own.info, PNG_TRANSFORM_IDENTITY, nullptr);
  png_bytepp rows = CALL(png_get_rows)(own.png, own.info);
  note_rows(s, own, rows);
  if (s.one_in(2)) return use_blocks(s, own);
  CALL(png_data_freer)(own.png, own.info, PNG_USER_WILL_FREE_DATA, PNG_FREE_ROWS);
  for (png_bytep row : std::span{rows, CALL(png_get_image_height)(own.png, own.info)})
    CALL(png_free)(own.png, row);
  CALL(png_free)(own.png, rows);
}

// Hooks that lead to malloc can come and go at any time, and one can do without the other.
void change_hooks(script& s) {
  const png_malloc_ptr noted_malloc = [](png_structp, png_alloc_size_t size) {
    current_script->note("malloc", size);
    return std::malloc(size);
  };
  const png_free_ptr noted_free = [](png_structp, void* block) {
    current_script->note("free");
    std::free(block);
  };
  codec own;
  begin(s, own, false, false);
  for (int step = 0; step < 8; ++step) {
    void* data = s.raw(1);
    const bool allocates = s.one_in(2), frees = !s.one_in(3);
    CALL(png_set_mem_fn)(own.png, data, allocates ? noted_malloc : nullptr, frees ? noted_free : nullptr);
    s.note("data", CALL(png_get_mem_ptr)(own.png) == data);
    CALL(png_set_sCAL_s)(own.png, own.info, PNG_SCALE_METER, "1.5", "2");
    CALL(png_free)(own.png, CALL(png_malloc)(own.png, 1 + s.below(50)));
    CALL(png_free_data)(own.png, own.info, PNG_FREE_SCAL, -1);
  }
  end(s, own, false);
}

// Transformations

void note_row(script& s, png_structp png, png_row_infop row, png_bytep data) {
  s.note("transform", static_cast<const char*>(CALL(png_get_user_transform_ptr)(png)), row->width,
         row->rowbytes, row->color_type, row->bit_depth, row->channels, row->pixel_depth,
         CALL(png_get_current_row_number)(png));
  s.note_memory("pixels", data, row->rowbytes);
}

void invert(png_structp png, png_row_infop row, png_bytep data) {
  note_row(*current_script, png, row, data);
  for (png_byte& each : std::span{data, row->rowbytes}) each ^= 0xFF;
}

// From one channel of 8 bits to three of 16.
void widen(png_structp png, png_row_infop row, png_bytep data) {
  note_row(*current_script, png, row, data);
  for (std::size_t x = row->width; x-- != 0;) std::fill_n(data + 6 * x, 6, png_byte{data[x]});
}

// libpng takes the new size of the row from the callback.
void drop_alpha(png_structp png, png_row_infop row, png_bytep data) {
  note_row(*current_script, png, row, data);
  for (std::size_t x = 0; x < row->width; ++x) data[x] = data[2 * x];
  row->channels = 1;
}

void write_transformed(script& s, codec& own) {
  set_header(s, own, s.one_of({PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA}), s.between(0, 1));
  CALL(png_write_info)(own.png, own.info);
  CALL(png_set_write_user_transform_fn)(own.png, s.one_in(5) ? nullptr : invert);
  CALL(png_set_user_transform_info)(own.png, s.text("writer"), s.one_of({0, 16}), s.one_of({0, 4}));
  CALL(png_write_image)(own.png, random_rows(s, own));
  CALL(png_write_end)(own.png, nullptr);
}

void read_transformed(script& s, codec& own) {
  CALL(png_read_info)(own.png, own.info);
  CALL(png_set_interlace_handling)(own.png);
  const bool is_gray = CALL(png_get_channels)(own.png, own.info) == 1, keeps_size = s.one_in(3);
  CALL(png_set_read_user_transform_fn)(own.png, keeps_size ? invert : is_gray ? widen : drop_alpha);
  const bool widens = !keeps_size && is_gray;
  CALL(png_set_user_transform_info)(own.png, s.text("reader"), widens ? 16 : 0, widens ? 3 : 0);
  // Without this, libpng does not insist on the size that it worked out.
  if (widens || (keeps_size && s.one_in(2))) CALL(png_read_update_info)(own.png, own.info);
  png_bytepp rows = random_rows(s, own);
  CALL(png_read_image)(own.png, rows);
  note_rows(s, own, rows);
}

// Chunks

template <class Result, class Info, class... Number>
void note_numbers(script& s, const codec& own, const char* what,
                  Result (*get)(png_const_structp, Info, Number*...)) {
  const auto ask = [&](Number*... outputs) {
    s.note(what, get(own.png, own.info, outputs...));
    (s.note_memory(what, outputs), ...);
  };
  ask(s.unset<Number>()...);
}

void note_calibration(script& s, const codec& own) {
  auto *purpose = s.place<char*>(nullptr), *units = s.place<char*>(nullptr);
  auto* range = s.unset<png_int_32>(2);
  int *type = s.unset<int>(), *count = s.unset<int>();
  auto* parameters = s.place<char**>(nullptr);
  const png_uint_32 found = CALL(png_get_pCAL)(own.png, own.info, purpose, range, range + 1, type, count,
                                               units, s.one_in(8) ? nullptr : parameters);
  s.note("pCAL", found, or_null(*purpose), range[0], range[1], *type, *count, or_null(*units));
  for (int index = 0; found != 0 && index <= *count; ++index)
    s.note("parameter", or_null((*parameters)[index]));
}

void note_chunks(script& s, const codec& own, std::size_t colors) {
  auto* histogram = s.place<png_uint_16p>(nullptr);
  s.note("hIST", CALL(png_get_hIST)(own.png, own.info, histogram));
  s.note_memory("histogram", *histogram, colors);
  note_calibration(s, own);

  auto* sizes = s.place(std::array<char*, 2>{});
  s.note("sCAL", CALL(png_get_sCAL_s)(own.png, own.info, s.unset<int>(), sizes->data(), sizes->data() + 1));
  s.note("sizes", or_null(sizes->front()), or_null(sizes->back()));
  auto* palettes = s.place<png_sPLT_tp>(nullptr);
  const auto count = static_cast<std::size_t>(CALL(png_get_sPLT)(own.png, own.info, palettes));
  for (const png_sPLT_t& each : std::span{*palettes, count}) {
    s.note("sPLT", each.name, each.depth);
    s.note_memory("entries", each.entries, static_cast<std::size_t>(each.nentries));
  }
  s.note("eXIf", CALL(png_get_eXIf)(own.png, own.info, s.unset<png_bytep>()));

  note_numbers(s, own, "XYZ", CALL(png_get_cHRM_XYZ));
  note_numbers(s, own, "XYZ", CALL(png_get_cHRM_XYZ_fixed));
  note_numbers(s, own, "ratio", CALL(png_get_pixel_aspect_ratio));
  note_numbers(s, own, "ratio", CALL(png_get_pixel_aspect_ratio_fixed));
  for (auto* get : {CALL(png_get_x_offset_inches), CALL(png_get_y_offset_inches)})
    note_numbers(s, own, "inches", get);
  for (auto* get : {CALL(png_get_x_offset_microns), CALL(png_get_y_offset_microns),
                    CALL(png_get_x_offset_inches_fixed), CALL(png_get_y_offset_inches_fixed)})
    note_numbers(s, own, "offset", get);
  note_numbers(s, own, "sCAL", CALL(png_get_sCAL));
  // This is an error if the size is too large for it.
  if (s.one_in(2)) note_numbers(s, own, "sCAL", CALL(png_get_sCAL_fixed));
}

void set_suggested_palettes(script& s, const codec& own) {
  const std::size_t count = 1 + s.below(3);
  auto* palettes = s.unset<png_sPLT_t>(count);
  for (png_sPLT_t& each : std::span{palettes, count}) {
    const std::size_t entries = 1 + s.below(9);
    each = {s.text(s.one_of({"web", "print"})), s.one_of<png_byte>({8, 16}),
            random_array<png_sPLT_entry>(s, entries), static_cast<png_int_32>(entries)};
  }
  CALL(png_set_sPLT)(own.png, own.info, palettes, static_cast<int>(count));
}

void set_calibration(script& s, const codec& own) {
  const int type = s.between(0, 3), count = type == 0 ? 2 : type == 3 ? 4 : 3;
  auto* parameters = s.unset<char*>(4);
  for (int index = 0; index < count; ++index) parameters[index] = s.text(s.one_of({"1", "-2.5e3", "0.125"}));
  CALL(png_set_pCAL)
  (own.png, own.info, s.text("depth"), -5, 900, type, s.one_in(12) ? 1'000'000 : count, s.text("m"),
   parameters);
}

constexpr std::size_t colors = 256;

void write_chunks(script& s, codec& own) {
  // If the size is too small, libpng gives the struct to free() and makes another.
  if (s.one_in(3)) CALL(png_info_init_3)(&own.info, own.blocks.live.empty() && s.one_in(2) ? 1 : 100'000);
  set_header(s, own, PNG_COLOR_TYPE_PALETTE, 0);
  auto* palette = s.unset<png_color>(colors);
  CALL(png_build_grayscale_palette)(s.one_of({1, 2, 3, 4, 8}), palette);
  CALL(png_set_PLTE)(own.png, own.info, palette, colors);
  if (s.one_in(2)) CALL(png_set_hIST)(own.png, own.info, random_array<png_uint_16>(s, colors));
  if (s.one_in(2)) set_calibration(s, own);
  if (s.one_in(2)) set_suggested_palettes(s, own);
  if (s.one_in(4)) CALL(png_set_eXIf)(own.png, own.info, s.buffer(4));
  switch (s.below(4)) {
    case 0: CALL(png_set_sCAL)(own.png, own.info, PNG_SCALE_METER, 0.25, s.one_of({3.0, 1e9})); break;
    case 1: CALL(png_set_sCAL_fixed)(own.png, own.info, PNG_SCALE_RADIAN, 12'345, 7); break;
    case 2:
      CALL(png_set_sCAL_s)(own.png, own.info, PNG_SCALE_METER, s.text("4e-2"), s.text(s.one_of({"8", "x"})));
      break;
    default: break;
  }
  if (s.one_in(2))
    CALL(png_set_cHRM_XYZ)(own.png, own.info, 0.41, 0.21, 0.02, 0.36, 0.72, 0.12, 0.18, 0.07, 0.95);
  else if (s.one_in(2))
    CALL(png_set_cHRM_XYZ_fixed)
  (own.png, own.info, 41'000, 21'000, 2'000, 36'000, 72'000, 12'000, 18'000, 7'000, 95'000);
  if (s.one_in(2)) CALL(png_set_pHYs)(own.png, own.info, 300, 200, PNG_RESOLUTION_METER);
  if (s.one_in(2)) CALL(png_set_oFFs)(own.png, own.info, -70'000, 9, PNG_OFFSET_MICROMETER);
  CALL(png_set_text_compression_mem_level)(own.png, s.between(1, 4));
  CALL(png_set_text_compression_strategy)(own.png, s.one_of({Z_FIXED, Z_HUFFMAN_ONLY}));
  CALL(png_set_text_compression_window_bits)(own.png, s.between(7, 16));
  CALL(png_set_text_compression_method)(own.png, Z_DEFLATED);
  CALL(png_set_filter_heuristics)(own.png, 2, 1, s.place(1.0), s.unset<double>(5));
  CALL(png_set_filter_heuristics_fixed)(own.png, 2, 1, s.place(1), s.unset<png_fixed_point>(5));
  png_text comment{
      PNG_TEXT_COMPRESSION_zTXt, s.text("Comment"), s.text(std::string(300, 'a')), 0, 0, nullptr, nullptr};
  CALL(png_set_text)(own.png, own.info, &comment, 1);
  CALL(png_write_info)(own.png, own.info);
  CALL(png_write_image)(own.png, random_rows(s, own));
  CALL(png_write_end)(own.png, nullptr);
  note_chunks(s, own, colors);
}

void read_chunks(script& s, codec& own) {
  CALL(png_set_keep_unknown_chunks)
  (own.png, PNG_HANDLE_CHUNK_NEVER, reinterpret_cast<png_bytep>(s.text("prIv")), 1);
  s.note("kept", CALL(png_handle_as_unknown)(
                     own.png, s.copy(s.one_of<bytes>({{'p', 'r', 'I', 'v'}, {'z', 'T', 'X', 't'}}))));
  CALL(png_read_info)(own.png, own.info);
  s.note("reset", CALL(png_reset_zstream)(own.png));
  note_chunks(s, own, colors);
}

void convert(script& s, codec& own) {
  png_bytep stored = s.buffer(12);
  CALL(png_save_uint_32)(stored, static_cast<png_uint_32>(s.below(1UL << 32)));
  CALL(png_save_int_32)(stored + 4, s.between(-1'000, 1'000));
  CALL(png_save_uint_16)(stored + 8, static_cast<unsigned>(s.below(1 << 16)));
  s.note_memory("stored", stored, 12);
  s.note("loaded", CALL(png_get_uint_32)(stored), CALL(png_get_int_32)(stored + 4),
         CALL(png_get_uint_16)(stored + 8));

  const std::time_t seconds = s.between(0, 2'000'000'000);
  auto* time = s.unset<png_time>();
  CALL(png_convert_from_struct_tm)(time, gmtime_r(&seconds, s.unset<std::tm>()));
  if (s.one_in(4)) time->month = 13;
  char* date = s.unset<char>(29);
  s.note("date", CALL(png_convert_to_rfc1123_buffer)(date, time),
         or_null(CALL(png_convert_to_rfc1123)(own.png, time)));
  s.note_memory("date", date, 29);
  s.note("positive", CALL(png_get_uint_31)(own.png, stored));
}

TEST_CASE("libpng's allocator hooks get the calls and the blocks that the plain library gives them",
          "[any][property]") {
  check_script([](script& s) { write_and_read(s, write_own_rows, read_whole, true); }, 80);
}

TEST_CASE("libpng's allocator hooks can be changed while it has blocks", "[any][property]") {
  check_script(change_hooks, 20);
}

TEST_CASE("an application's own transformations see and change the rows that the plain library gives them",
          "[any][property]") {
  check_script([](script& s) { write_and_read(s, write_transformed, read_transformed, false); }, 80);
}

TEST_CASE("libpng's rarer chunks are written and read as by the plain library", "[any][property]") {
  check_script([](script& s) { write_and_read(s, write_chunks, read_chunks, false); }, 80);
}

TEST_CASE("libpng converts numbers and dates as the plain library does", "[any][property]") {
  check_script(
      [](script& s) {
        codec own;
        begin(s, own, true, false);
        attempt(s, own, convert);
        end(s, own, true);
      },
      40);
}

}  // namespace png_extensions

#undef CALL
