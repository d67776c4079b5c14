// Who frees the blocks of an application's allocator hooks, where that cannot go as with the plain library.

#include <malloc.h>

#include <compart/png.hpp>

#include "support/test.hpp"

namespace png_hooked_blocks {

struct counter {
  bool is_safe;
  int live = 0;
};

png_structp writer_with_hooks(counter* blocks) {
  const png_malloc_ptr take = [](png_structp png, png_alloc_size_t size) {
    counter& own = *static_cast<counter*>(png_get_mem_ptr(png));
    ++own.live;
    return own.is_safe ? compart::safe_alloc(size) : std::malloc(size);
  };
  const png_free_ptr give = [](png_structp png, void* block) {
    counter& own = *static_cast<counter*>(png_get_mem_ptr(png));
    --own.live;
    own.is_safe ? compart::safe_free(block) : std::free(block);
  };
  return png_create_write_struct_2(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr, blocks, take, give);
}

TEST_CASE("a poisoned png struct's blocks go back to its hook, but for those of the application") {
  check_passed(in_child(
      [](int in_safe) {
        static const auto blocks = compart::make_safe<counter>(counter{in_safe != 0});
        static png_structp png = writer_with_hooks(blocks.get());
        static png_infop info = png_create_info_struct(png);
        static void* const own = png_malloc(png, 10);
        png_set_sCAL_s(png, info, PNG_SCALE_METER, "1", "2");
        png_set_write_fn(
            png, nullptr, [](png_structp, png_bytep, std::size_t) {}, nullptr);
        if (setjmp(png_jmpbuf(png)) == 0) png_write_chunk_data(png, unreadable(), 100), EXPECT(false);
        EXPECT(compart::is_poisoned(png) && blocks->live == 5);
        png_destroy_write_struct(&png, &info);
        EXPECT(blocks->live == 1 && compart::is_safe(own) == blocks->is_safe);
      },
      GENERATE(0, 1), failing));
}

TEST_CASE("with no free hook, the blocks that libpng frees for itself do not pile up", "[memory]") {
  const auto make_and_end = [] {
    png_structp png = png_create_write_struct_2(
        PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr, nullptr,
        [](png_structp, png_alloc_size_t size) { return std::malloc(size); }, nullptr);
    png_infop info = png_create_info_struct(png);
    png_set_sCAL_s(png, info, PNG_SCALE_METER, std::string(10'000, '1').c_str(), "2");
    png_destroy_write_struct(&png, &info);
  };
  make_and_end();
  const std::size_t before = mallinfo2().uordblks;
  for (int round = 0; round < 100; ++round) make_and_end();
  CHECK(mallinfo2().uordblks < before + 50'000);
}

// Two rows in SAFE, so that libpng has a copy, which it takes to be its own.
png_bytepp hand_over_rows(png_structp png, png_infop info) {
  png_set_IHDR(png, info, 4, 2, 8, PNG_COLOR_TYPE_GRAY, 0, 0, 0);
  auto* rows = static_cast<png_bytepp>(png_malloc(png, 2 * sizeof(png_bytep)));
  for (png_bytep& row : std::span{rows, 2}) row = static_cast<png_bytep>(png_malloc(png, 4));
  png_set_rows(png, info, rows);
  png_data_freer(png, info, PNG_DESTROY_WILL_FREE_DATA, PNG_FREE_ROWS);
  return rows;
}

TEST_CASE("rows that a poisoned png struct was to free go to its hook") {
  check_passed(in_child(
      [] {
        static counter blocks{true};
        static png_structp png = writer_with_hooks(&blocks);
        static png_infop info = png_create_info_struct(png);
        hand_over_rows(png, info);
        png_set_write_fn(
            png, nullptr, [](png_structp, png_bytep, std::size_t) {}, nullptr);
        if (setjmp(png_jmpbuf(png)) == 0) png_write_chunk_data(png, unreadable(), 100), EXPECT(false);
        EXPECT(compart::is_poisoned(png) && blocks.live == 5);
        png_destroy_write_struct(&png, &info);
        EXPECT(blocks.live == 0);
      },
      failing));
}

TEST_CASE("setting the same rows again is refused where libpng would give them to its hook") {
  const auto set_twice = [] {
    counter blocks{true};
    png_structp png = writer_with_hooks(&blocks);
    png_infop info = png_create_info_struct(png);
    png_set_rows(png, info, hand_over_rows(png, info));
    EXPECT(blocks.live == 5);
  };
  check_passed(in_child(set_twice, unprotected));
  check_aborted(in_child(set_twice), "it has been handed over already");
}

TEST_CASE("taking over what stands in for a hook's blocks gets a message") {
  const int in_safe = GENERATE(0, 1);
  const ending end = in_child(
      [](int is_safe) {
        counter blocks{is_safe != 0};
        png_structp png = writer_with_hooks(&blocks);
        png_infop info = png_create_info_struct(png);
        png_data_freer(png, info, PNG_USER_WILL_FREE_DATA, PNG_FREE_ALL);
        png_destroy_write_struct(&png, &info);
        EXPECT(blocks.live == 0);
      },
      in_safe);
  check_passed(end);
  CHECK(end.says("Free it with the library's function") == (in_safe != 0 || is_isolated()));
}

}  // namespace png_hooked_blocks
