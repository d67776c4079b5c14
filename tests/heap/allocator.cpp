#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <random>
#include <set>
#include <sstream>
#include <thread>

#include "support/test.hpp"

namespace {

bool all_bytes_are(const void* block, std::size_t size, unsigned char value) {
  const auto* first = static_cast<const unsigned char*>(block);
  return size == 0 || (*first == value && std::memcmp(first, first + 1, size - 1) == 0);
}

// Returns whether every block came zeroed and kept its content.
bool churn(unsigned seed, int steps) {
  struct block {
    void* data;
    std::size_t size;
    unsigned char fill;
  };
  std::mt19937 random{seed};
  std::vector<block> live(300);
  bool intact = true;
  const auto drop = [&](const block& old) {
    intact &= all_bytes_are(old.data, old.size, old.fill);
    compart::safe_free(old.data);
  };
  for (int step = 0; step < steps; ++step) {
    block& chosen = live[random() % live.size()];
    drop(chosen);
    const std::size_t size = random() % (std::size_t{2} << (random() % 64 == 0 ? 20 : random() % 16));
    chosen = {compart::safe_alloc(size), size, static_cast<unsigned char>(1 + random() % 255)};
    intact &= compart::is_safe(chosen.data) && number_of(chosen.data) % 16 == 0 &&
              all_bytes_are(chosen.data, size, 0);
    std::memset(chosen.data, chosen.fill, size);
  }
  std::for_each(live.begin(), live.end(), drop);
  return intact;
}

}  // namespace

TEST_CASE("blocks of random sizes come zeroed and never overlap", "[any][heap]") { CHECK(churn(1, 20'000)); }

TEST_CASE("threads allocate at once, and free each other's blocks", "[any][heap]") {
  std::atomic<int> intact = 0;
  std::atomic<void*> handed_over = nullptr;
  std::vector<std::thread> threads;
  for (unsigned seed = 0; seed < 8; ++seed) {
    threads.emplace_back([&, seed] {
      intact += churn(seed, 2'000) ? 1 : 0;
      for (int round = 0; round < 5'000; ++round)
        compart::safe_free(handed_over.exchange(compart::safe_alloc(48)));
    });
  }
  for (std::thread& thread : threads) thread.join();
  compart::safe_free(handed_over);
  CHECK(intact == 8);
}

TEST_CASE("every size has a class that holds it", "[any][heap]") {
  using namespace compart::detail;
  bool wrong = false;
  for (std::size_t size = 0; size <= largest_slab_block; ++size) {
    const std::size_t size_class = size_class_of(size);
    wrong |= slab_layouts[size_class].block_size < size ||
             (size_class != 0 && slab_layouts[size_class - 1].block_size >= size);
  }
  for (const slab_layout& layout : slab_layouts) {
    wrong |= layout.first_block < layout.block_count * sizeof(block_state);
    for (std::size_t offset = layout.first_block; offset < granule_size; ++offset) {
      wrong |= layout.index_at(offset) != (offset - layout.first_block) / layout.block_size;
    }
  }
  CHECK_FALSE(wrong);
}

TEST_CASE("a freed block is zeroed at once, and reused", "[any][heap]") {
  const std::size_t size = GENERATE(1U, 32U, 33U, 5'000U, 100'000U, 9'000'000U);
  void* block = compart::safe_alloc(size);
  std::memset(block, 0xAB, size);
  compart::safe_free(block);
  CHECK(all_bytes_are(block, size, 0));

  std::set<void*> seen;
  for (int round = 0; round < 100; ++round) {
    block = compart::safe_alloc(size);
    seen.insert(block);
    compart::safe_free(block);
  }
  CHECK(seen.size() <= 2);
}

TEST_CASE("blocks are aligned on request", "[any][heap]") {
  for (std::size_t alignment = 1; alignment <= 65'536; alignment *= 2) {
    for (const std::size_t size : {0U, 1U, 100U, 5'000U, 20'000U}) {
      void* block = compart::safe_alloc(size, std::align_val_t{alignment});
      CHECK(number_of(block) % alignment == 0);
      compart::safe_free(block);
    }
  }
  CHECK_THROWS_AS(compart::safe_alloc(1, std::align_val_t{1 << 20}), std::bad_alloc);
}

TEST_CASE("only the SAFE heap is safe", "[any][heap]") {
  const int local = 0;
  CHECK_FALSE(compart::is_safe(&local));
  CHECK_FALSE(compart::is_safe(nullptr));
  CHECK_FALSE(compart::is_safe(std::make_unique<int>().get()));
  CHECK(compart::is_safe(secret_in_safe() + 5));
}

TEST_CASE("freed pages go back to the system", "[any][heap][memory]") {
  const int block_size = GENERATE(2'000, 100'000, 32 << 20);
  check_passed(in_child(
      [](int size) {
        constexpr long total_kib = 64 << 10;
        std::vector<void*> blocks(static_cast<std::size_t>(total_kib * 1024 / size));
        const long before = process_status("RssAnon");
        for (void*& block : blocks) {
          block = std::memset(compart::safe_alloc(static_cast<std::size_t>(size)), 1,
                              static_cast<std::size_t>(size));
        }
        EXPECT(process_status("RssAnon") - before > total_kib * 9 / 10);
        for (void* block : blocks) compart::safe_free(block);
        EXPECT(process_status("RssAnon") - before < total_kib / 6);
      },
      block_size));
}

TEST_CASE("a thread's cache comes back when the thread ends", "[any][heap]") {
  std::set<void*> seen;
  for (int round = 0; round < 200; ++round) {
    std::thread{[&] {
      void* block = compart::safe_alloc(3'000);
      seen.insert(block);
      compart::safe_free(block);
    }}.join();
  }
  CHECK(seen.size() < 50);
}

TEST_CASE("an exhausted heap throws and stays usable", "[any][heap]") {
  CHECK_THROWS_AS(compart::safe_alloc(SIZE_MAX), std::bad_alloc);
  CHECK_THROWS_AS(compart::safe_allocator<long>{}.allocate(SIZE_MAX / 4), std::bad_alloc);
  check_passed(in_child([] {
    std::vector<void*> blocks;
    const auto fill = [&](std::size_t size) {
      try {
        for (;;) blocks.push_back(compart::safe_alloc(size));
      } catch (const std::bad_alloc&) {
        return blocks.size();
      }
    };
    // The large blocks are never touched, so this takes address space and no memory.
    const std::size_t large = fill(std::size_t{64} << 20);
    fill(std::size_t{1} << 20);
    fill(4'000);
    EXPECT(large > 0 && blocks.size() > large);
    for (void* block : blocks) compart::safe_free(block);
    blocks.clear();
    EXPECT(fill(std::size_t{64} << 20) + 1 >= large);
  }));
}

TEST_CASE("a double free aborts with a message", "[any][heap]") {
  const int block_size = GENERATE(16, 3'000, 200'000);
  const auto free_twice = [](int size) {
    void* block = compart::safe_alloc(static_cast<std::size_t>(size));
    compart::safe_free(block);
    compart::safe_free(block);
  };
  check_aborted(in_child(free_twice, block_size), "compart: double free of the SAFE block at 0x");
}

TEST_CASE("a foreign pointer aborts with a message", "[any][heap]") {
  const auto free_foreign = [](int which) {
    static char outside;
    char* small = static_cast<char*>(compart::safe_alloc(64));
    char* large = static_cast<char*>(compart::safe_alloc(200'000));
    char* const foreign[] = {&outside,   small + 16,     small - number_of(small) % 65'536,
                             large + 16, large + 65'536, large + (1 << 28)};
    compart::safe_free(foreign[which]);
  };
  check_aborted(in_child(free_foreign, GENERATE(range(0, 6))), ", which safe_alloc did not return.");
}

TEST_CASE("SAFE is left out of core dumps", "[any][heap]") {
  const auto is_dumped = [](const void* pointer) {
    std::istringstream maps{file_content("/proc/self/smaps")};
    bool inside = false;
    for (std::string line; std::getline(maps, line);) {
      if (inside && line.starts_with("VmFlags:")) return line.find(" dd") == std::string::npos;
      if (const auto dash = line.find('-'); dash < line.find(' ')) {
        inside = number_of(pointer) >= std::stoul(line, nullptr, 16) &&
                 number_of(pointer) < std::stoul(line.substr(dash + 1), nullptr, 16);
      }
    }
    throw std::runtime_error{"not mapped"};
  };
  const compart::safe_vector<char> grown(std::size_t{20} << 20);
  CHECK(is_dumped(std::make_unique<int>().get()));
  CHECK_FALSE(is_dumped(secret_in_safe()));
  CHECK_FALSE(is_dumped(&grown.back()));
}
