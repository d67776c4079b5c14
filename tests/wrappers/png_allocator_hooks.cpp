// The calls and the blocks that an application's allocator hooks get from libpng.

#include "png_codec.hpp"

#define CALL(name) PLAIN_OR_WRAPPED(s.wrapped, "libpng16.so.16", name)

namespace png_allocator_hooks {

using namespace png_codec;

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

TEST_CASE("libpng's allocator hooks get the calls and the blocks that the plain library gives them",
          "[any][property]") {
  check_script([](script& s) { write_and_read(s, write_own_rows, read_whole, true); }, 80);
}

TEST_CASE("libpng's allocator hooks can be changed while it has blocks", "[any][property]") {
  check_script(change_hooks, 20);
}

}  // namespace png_allocator_hooks

#undef CALL
