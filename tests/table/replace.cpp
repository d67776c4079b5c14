#include <atomic>
#include <compart/zlib.hpp>
#include <compart/zstd.hpp>
#include <cstdarg>

#include "support/faulty.hpp"
#include "support/pipe.hpp"
#include "support/plain.hpp"
#include "support/test.hpp"
#include "support/waiting.hpp"

namespace {

// crc32 of nothing is its first argument, so the digits of the result show which replacements ran, in order.
uLong digits() { return crc32(0, reinterpret_cast<const Bytef*>(""), 0); }

compart::patch append_digit(uLong digit) {
  return compart::replace<crc32>([digit](auto next, uLong crc, const Bytef* data, uInt size) {
    return next(crc * 10 + digit, data, size);
  });
}

}  // namespace

TEST_CASE("replacements stack, and any one can be reverted", "[any][table]") {
  auto first = append_digit(1), second = append_digit(2);
  {
    const auto third = append_digit(3);
    CHECK(digits() == 321);
    second.revert();
    CHECK_FALSE(second.active());
    CHECK(digits() == 31);
  }
  CHECK(digits() == 1);
  second = std::move(first);
  CHECK(digits() == 1);
  second = append_digit(4);
  CHECK(digits() == 4);
  second.revert();
  second.revert();
  CHECK(digits() == 0);
}

TEST_CASE("a replacement sees SAFE arguments as they are, and next still locks", "[table]") {
  const auto patch = compart::replace<faulty_address_of>([](auto next, const char* data, std::size_t size) {
    CHECK(data == secret_in_safe());
    CHECK(*data == secret[0]);
    return next(data, size);
  });
  CHECK(faulty_address_of(secret_in_safe(), 4) != number_of(secret_in_safe()));
  check_stopped(
      [] {
        const auto passing =
            compart::replace<faulty_peek>([](auto next, faulty_address address) { return next(address); });
        faulty_peek(number_of(secret_in_safe()));
      },
      "faulty:faulty_peek", "read of SAFE");
}

TEST_CASE("a replacement is not handed a library's pointer into SAFE", "[table][in_process]") {
  check_stopped(
      [] {
        const auto reading =
            compart::replace<crc32>([](auto, uLong, const Bytef* data, uInt) -> uLong { return *data; });
        EXPECT(faulty_checksum(number_of(secret_in_safe()), 1) == 'a');
      },
      "faulty:faulty_checksum", "points into SAFE");
}

TEST_CASE("functions of every form can be replaced", "[any][table]") {
  const auto no_parameters = compart::replace<zlibVersion>([](auto) { return "mine"; });
  CHECK(zlibVersion() == std::string{"mine"});
  const auto struct_result =
      compart::replace<ZSTD_cParam_getBounds>([](auto next, ZSTD_cParameter parameter) {
        ZSTD_bounds bounds = next(parameter);
        bounds.upperBound = 5;
        return bounds;
      });
  CHECK(ZSTD_cParam_getBounds(ZSTD_c_strategy).lowerBound == 1);
  CHECK(ZSTD_cParam_getBounds(ZSTD_c_strategy).upperBound == 5);
  const auto variadic = compart::replace<gzprintf>(
      [](auto, gzFile, const char*, va_list values) { return va_arg(values, int); });
  CHECK(gzprintf(nullptr, "%d", 77) == 77);
  bool ran = false;
  const auto no_result =
      compart::replace<gzclearerr>([&](auto next, gzFile file) { ran = true, next(file); });
  gzclearerr(nullptr);
  CHECK(ran);
}

TEST_CASE("a library's calls to itself do not pass the gate", "[any][table]") {
  int calls = 0;
  const auto counting = compart::replace<deflate>(
      [&](auto next, z_streamp stream, int flush) { return ++calls, next(stream, flush); });
  Bytef packed[64];
  uLongf size = sizeof packed;
  CHECK(compress(packed, &size, reinterpret_cast<const Bytef*>("x"), 1) == Z_OK);
  CHECK(calls == 0);
}

TEST_CASE("a replacement may throw, or revert itself", "[any][table]") {
  {
    const auto throwing = compart::replace<crc32>(
        [](auto, uLong, const Bytef*, uInt) -> uLong { throw std::range_error{"no"}; });
    CHECK_THROWS_AS(digits(), std::range_error);
  }
  const auto alive = std::make_shared<uLong>(9);
  compart::patch once;
  once = compart::replace<crc32>([&once, alive](auto next, uLong, const Bytef* data, uInt size) {
    once.revert();
    return next(*alive, data, size);
  });
  CHECK(digits() == 9);
  CHECK(digits() == 0);
  append_digit(1).revert();
  CHECK(alive.use_count() == 1);
}

TEST_CASE("a replacement that calls its own function is told to call next", "[any][table]") {
  check_aborted(in_child([] {
                  const auto endless =
                      compart::replace<crc32>([](auto, uLong, const Bytef*, uInt) { return digits(); });
                  digits();
                }),
                "A replacement must call next");
}

TEST_CASE("revert waits for the calls in that replacement, and for no others", "[any][table]") {
  std::atomic<bool> left = false, reverted = false;
  auto patch = compart::replace<faulty_wait>([&](auto next, int ready, int wake) {
    const int result = next(ready, wake);
    left = true;
    return result;
  });
  blocked_call call;
  compart::replace<faulty_peek>([](auto, faulty_address) { return 0; }).revert();
  std::thread reverter{[&] {
    patch.revert();
    reverted = left.load();
  }};
  CHECK(comes_true(other_threads_are_blocked));
  call.finish();
  reverter.join();
  CHECK(reverted);
}

TEST_CASE("replacing and reverting while other threads call gives no wrong result, and leaks no table",
          "[any][table]") {
  std::atomic<bool> done = false;
  std::atomic<int> wrong = 0, patched = 0;
  std::vector<std::thread> callers;
  for (int count = 0; count < 2; ++count) {
    callers.emplace_back([&] {
      for (; !done; std::this_thread::yield()) {
        const uLong seen = digits();
        wrong += seen != 0 && seen != 1 && seen != 21 && seen != 2 ? 1 : 0;
        patched += seen != 0 ? 1 : 0;
      }
    });
  }
  long mappings = 0;
  for (int cycle = 0; cycle < 1'000 || patched < 100; ++cycle) {
    if (cycle == 200) mappings = mapping_count();
    auto first = append_digit(1);
    const auto second = append_digit(2);
    first.revert();
  }
  CHECK(mapping_count() - mappings < 40);
  done = true;
  for (std::thread& thread : callers) thread.join();
  CHECK(wrong == 0);
}

TEST_CASE("a library cannot write the table", "[table][in_process]") {
  const auto overwrite = [](int pointer_to_it) {
    const auto& zlib = compart::detail::library_of(*compart::detail::wrapper_of<crc32>::function);
    faulty_poke(pointer_to_it != 0 ? number_of(&zlib.current) : number_of(zlib.current.load()->slot_at(0)),
                0);
  };
  check_reported(in_child(overwrite, GENERATE(0, 1)), "faulty:faulty_poke",
                 "write of a guard page or protected memory");
}
