// The shapes that zlib and zstd do not have, with their memory in SAFE.

#include <compart/zero_copy.hpp>
#include <csetjmp>
#include <numeric>

#include "support/faulty.hpp"
#include "support/test.hpp"

TEST_CASE("an array of strings may mix SAFE and SHARED", "[any]") {
  const compart::safe_string second = "two";
  const char* shared[] = {"one", second.c_str(), "three", nullptr};
  compart::safe_vector<const char*> safe{std::begin(shared), std::end(shared)};
  for (const char** words : {+shared, safe.data()}) {
    compart::safe_string joined(14, '.');
    CHECK(faulty_join(words, joined.data(), joined.size()) == 11);
    CHECK(joined == "onetwothree...");
    CHECK(words[1] == second.c_str());
  }
}

TEST_CASE("an array of output buffers is filled in", "[any]") {
  compart::safe_string image(60, '.');
  std::vector<char*> rows;
  std::string expected;
  for (std::size_t row = 0; row < 20; ++row) {
    rows.push_back(&image[3 * row]);
    expected += std::string(2, static_cast<char>('a' + row)) + '.';
  }
  faulty_fill_rows(rows.data(), 20, 2);
  CHECK(image == expected);
}

TEST_CASE("only the part of an output that was used changes", "[any]") {
  compart::safe_string text = "........";
  CHECK(faulty_claim(text.data(), 0, 0) == 0);
  CHECK(faulty_claim(text.data() + text.size(), 0, -1) == -1);
  CHECK(faulty_claim(text.data() + 1, 3, 3) == 3);
  CHECK(text == ".ccc....");
}

TEST_CASE("a result that points into a copy points into the original", "[any]") {
  CHECK(faulty_find(secret_in_safe(), 'k') == secret_in_safe() + secret.find('k'));
  CHECK(faulty_find(secret_in_safe(), '?') == nullptr);
}

TEST_CASE("a result may be the caller's to free", "[any]") {
  char* copy = faulty_duplicate(secret_in_safe());
  CHECK(copy == secret);
  std::free(copy);
}

TEST_CASE("a FILE passes through", "[any]") {
  char written[64] = {};
  FILE* file = fmemopen(written, sizeof written, "w");
  CHECK(faulty_print(file, secret_in_safe()) >= 0);
  CHECK(std::fclose(file) == 0);
  CHECK(written == secret);
}

TEST_CASE("floating-point, narrow and spilled arguments pass both ways", "[any]") {
  const auto mix = [](float a, int b, double c, long d, short e, long f, long g, long h, signed char i) {
    return a == 1.5F && b == -2 && c == 3.25 && d == -4 && e == -5 && f == 6 && g == 7 && h == 8 && i == -9
               ? 0.75
               : 0;
  };
  CHECK(faulty_mix(mix, 1.5F, -2, 3.25, -4, -5, 6, 7, 8, -9) == 1.5);
}

TEST_CASE("a handle made through a pointer keeps a string and user data in SAFE", "[any]") {
  const auto box = compart::make_safe<faulty_box*>();
  REQUIRE(faulty_make_box(box.get()) == 0);
  compart::safe_string kept = "first", shown;
  const auto shown_to = compart::make_safe<compart::safe_string*>(&shown);
  const auto show = [](void* user, const char* data, std::size_t size) {
    **static_cast<compart::safe_string**>(user) = std::string_view{data, size};
    return 0;
  };
  for (const char* text : {"first", "second"}) {
    kept = text;
    faulty_box_keep(*box, kept.c_str(), shown_to.get());
    faulty_claim(compart::safe_string(64, '.').data(), 64, 0);
    faulty_box_show(*box, show);
    CHECK(shown == text);
  }
  const auto address = number_of(*box);
  faulty_free_box(box.get());
  CHECK(*box == nullptr);
  CHECK(compart::detail::find_handle(address) == nullptr);
}

TEST_CASE("a callback gets an argument that adjoins or overlaps another", "[any]") {
  const auto last_byte = [](void*, const char* data, std::size_t size) -> int { return data[size - 1]; };
  compart::safe_vector<char> safe(16);
  compart::zero_copy_vector<char> shared(16);
  for (char* whole : {safe.data(), shared.data()}) {
    std::iota(whole, whole + 16, 1);
    CHECK(faulty_visit_first(last_byte, whole + 8, 8, whole, 8) == 16 + 8);
    CHECK(faulty_visit_first(last_byte, whole, 8, whole + 8, 8) == 8 + 16);
    CHECK(faulty_visit_first(last_byte, whole, 16, whole, 4) == 16 + 4);
    CHECK(faulty_visit_first(last_byte, whole + 2, 14, whole, 4) == 16 + 4);
  }
}

TEST_CASE("a callback that never returns leaves the gate before it jumps", "[any]") {
  static std::jmp_buf back;
  // More often than calls can nest, so a level that stayed taken would show.
  static int jumps = 0;
  if (setjmp(back) != 0) ++jumps;
  if (jumps < 500) faulty_bail_out([](int code) { std::longjmp(back, code); }, 1);
  CHECK(jumps == 500);
  CHECK(*secret_in_safe() == secret[0]);
}

TEST_CASE("a callback that must not return, but does, ends the program") {
  check_aborted(in_child([] { faulty_bail_out([](int) {}, 1); }), "the callback faulty_bail returned");
}
