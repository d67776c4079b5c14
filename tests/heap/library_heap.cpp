#include <compart/zlib.hpp>
#include <thread>

#include "support/faulty.hpp"
#include "support/test.hpp"

TEST_CASE("malloc and its kin keep their promises to a library, on many threads", "[any][heap]") {
  std::atomic<int> steps;
  std::vector<std::jthread> threads(4);
  unsigned seed = 0;
  for (std::jthread& thread : threads)
    thread = std::jthread{[&, own = ++seed] { steps += faulty_use_heap(own, 3'000); }};
  threads.clear();
  CHECK(steps == 12'000);
}

TEST_CASE("an overflow of a library's large block meets a guard page", "[in_process]") {
  const int size = GENERATE(16'400, 65'536, 100'000, 40 << 20);
  const auto overflow = [](int bytes_asked) {
    const faulty_address block = faulty_allocate(static_cast<std::size_t>(bytes_asked));
    EXPECT(faulty_poke(block, 1) == 0 &&
           faulty_poke(block + static_cast<faulty_address>(bytes_asked) - 1, 1) == 0);
    faulty_poke(block + static_cast<faulty_address>(bytes_asked), 1);
  };
  check_passed(in_child(overflow, size, unprotected));
  check_reported(in_child(overflow, size), "faulty:faulty_poke", "write of a guard page");
}

TEST_CASE("an overflow of a library's small block does not run into the application's objects", "[memory]") {
  const auto overflow = [] {
    std::pair<faulty_address, std::string> in_turn[50];
    for (auto& [block, mine] : in_turn) {
      block = faulty_allocate(3'000);
      mine.assign(3'000, 'm');
    }
    for (faulty_address offset = 3'000; offset < 3'040; ++offset)
      faulty_poke(in_turn[40].first + offset, 'X');
    _exit(std::ranges::any_of(in_turn, [](const auto& each) { return each.second[0] != 'm'; }) ? 42 : 0);
  };
  CHECK(in_child(overflow, unprotected).exit_code == 42);
  check_passed(in_child(overflow));
}

TEST_CASE("a block that realloc has changed still ends at its guard page", "[in_process]") {
  const auto overflow = [](int size) {
    const faulty_address block = faulty_resize(faulty_allocate(40'000), static_cast<std::size_t>(size));
    faulty_poke(block + static_cast<faulty_address>(size), 1);
  };
  const int size = GENERATE(30'000, 40'016, 100'000, 3'000'000);
  check_passed(in_child(overflow, size, unprotected));
  check_reported(in_child(overflow, size), "faulty:faulty_poke", "write of a guard page");
}

TEST_CASE("a size that would wrap round with its guard pages is not mapped", "[once]") {
  CHECK(compart::detail::os::try_map_guarded(SIZE_MAX - GENERATE(0U, 4'096U, 8'191U)).begin == 0);
}

TEST_CASE("a library's double free is a violation") {
  check_aborted(in_child([] {
                  const faulty_address block = faulty_allocate(100);
                  faulty_release(block);
                  faulty_release(block);
                }),
                is_isolated() ? "violation in faulty:faulty_release: it called abort"
                              : "violation in faulty:faulty_release: it freed or resized");
}

TEST_CASE("a library may free malloc's blocks, and gets null for what cannot be had", "[heap][in_process]") {
  CHECK(faulty_release(number_of(std::malloc(100))) == 0);
  CHECK(faulty_allocate(SIZE_MAX - 100) == 0);
  CHECK(faulty_allocate(SIZE_MAX / 4) == 0);
}

TEST_CASE("a library's freed blocks go back to the system", "[heap][memory][in_process]") {
  check_passed(in_child([] {
    constexpr std::size_t size = 1 << 20;
    const long before = process_status("VmRSS");
    std::vector<faulty_address> blocks(200);
    for (faulty_address& block : blocks)
      std::memset(reinterpret_cast<void*>(block = faulty_allocate(size)), 1, size);
    EXPECT(process_status("VmRSS") - before > 190'000);
    for (const faulty_address block : blocks) faulty_release(block);
    EXPECT(process_status("VmRSS") - before < 70'000);
  }));
}

TEST_CASE("more large blocks than there can be guard pages still work, with a notice",
          "[memory][in_process]") {
  const long limit = std::stol(file_content("/proc/sys/vm/max_map_count"));
  const ending end = in_child(
      [](int count) {
        for (int block = 0; block < count; ++block) EXPECT(faulty_allocate(20'000) != 0);
      },
      static_cast<int>(std::min(limit / 2 + 100, 600'000L)));
  check_passed(end);
  CHECK(count_of(end.output, "further ones get no guard page") == (limit / 4 < 600'000 ? 1 : 0));
}

TEST_CASE("a program that frees its pool without ending the stream leaks nothing", "[any][memory]") {
  check_passed(in_child([] {
    const auto serve = [](int requests) {
      for (int request = 0; request < requests; ++request) {
        std::vector<std::vector<char>> pool;
        z_stream stream{};
        stream.opaque = &pool;
        stream.zalloc = [](void* own, uInt count, uInt size) -> void* {
          return static_cast<decltype(pool)*>(own)->emplace_back(count * size).data();
        };
        stream.zfree = [](void*, void*) {};
        EXPECT(deflateInit2(&stream, 1, Z_DEFLATED, 9, 1, Z_DEFAULT_STRATEGY) == Z_OK);
      }
    };
    serve(100);
    const long before = process_status("VmRSS");
    serve(5'000);
    EXPECT(process_status("VmRSS") - before < 1'024);
  }));
}

TEST_CASE("a free hook with no allocation hook gets blocks that free accepts", "[any]") {
  static int freed;
  freed = 0;
  z_stream stream{};
  stream.zfree = [](void*, void* block) {
    std::free(block);
    ++freed;
  };
  REQUIRE(deflateInit(&stream, 1) == Z_OK);
  CHECK(deflateEnd(&stream) == Z_OK);
  CHECK(freed > 0);
}
