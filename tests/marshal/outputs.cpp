// What a copy must neither change nor show.

#include <compart/png.hpp>

#include "support/faulty.hpp"
#include "support/test.hpp"

namespace {

bool has_copies() { return compart::backend_name() != "none"; }

}  // namespace

TEST_CASE("what a library leaves alone of an output stays as it was", "[any]") {
  const std::size_t written = GENERATE(0U, 1U, 7U, 29U, 33U);
  compart::safe_string safe{secret};
  std::string shared{secret};
  for (char* output : {safe.data(), shared.data()}) {
    faulty_overflow(output, secret.size(), written);
    CHECK(output == std::string(written, 'X').append(secret.substr(written)));
  }
}

TEST_CASE("a call that fails and leaves its length alone changes only what it wrote", "[any]") {
  const std::size_t written = GENERATE(0U, 10U, 100'000U);
  compart::safe_string output(100'000, '.');
  std::size_t size = output.size();
  CHECK(faulty_give_up(output.data(), &size, written) == -1);
  CHECK(std::string_view{output} == std::string(written, 'X').append(size - written, '.'));
}

TEST_CASE("an output that the library keeps comes back too", "[any]") {
  faulty_box* box = nullptr;
  REQUIRE(faulty_make_box(&box) == 0);
  compart::safe_string output = ".....";
  faulty_box_fill(box, output.data(), 4);
  CHECK(output == "XXXX.");
  faulty_free_box(&box);
}

TEST_CASE("the fields that a library leaves alone stay as they were", "[any]") {
  const unsigned which = GENERATE(0U, 1U, 2U, 4U, 6U, 7U);
  const auto entry = compart::make_safe<faulty_entry>(faulty_entry{-1, "kept", -3});
  const auto count = compart::make_safe<int>(-4);
  faulty_fill_entry(entry.get(), count.get(), which);
  CHECK(entry->number == ((which & 1) != 0 ? 1 : -1));
  CHECK(std::string{entry->name} == ((which & 2) != 0 ? "filled" : "kept"));
  CHECK(entry->weight == -3);
  CHECK(*count == ((which & 4) != 0 ? 4 : -4));
}

TEST_CASE("a library never sees what an output held before", "[any]") {
  compart::safe_string output{secret};
  std::string seen;
  for (std::size_t index = 0; index < output.size(); ++index)
    seen += static_cast<char>(faulty_peek_output(output.data(), output.size(), index));
  CHECK(output == secret);
  const bool has_seen_any = !std::ranges::equal(seen, secret, std::not_equal_to{});
  CHECK(has_seen_any == !has_copies());
}

TEST_CASE("a program that reads past what was described faults, and is told where", "[helper][signals]") {
  const auto read_on = [] {
    faulty_visit_briefly([](void*, const char* data, std::size_t) { return +data[2]; });
  };
  check_passed(in_child(read_on, unprotected));
  const ending end = in_child(read_on);
  INFO(end.output);
  CHECK(end.signal != 0);
  CHECK(end.says("the program went past the end of argument 1 of faulty_visitor"));
}

TEST_CASE("a library that reads past what was described is stopped, and the report says where") {
  check_stopped([] { faulty_over_read(secret_in_safe(), 4, 4); }, "faulty:faulty_over_read",
                "past the 4 bytes that were copied of argument 0");
}

TEST_CASE("a callback may return a struct in any two registers", "[any]") {
  const faulty_mixed mixed = faulty_add_results(
      [] {
        return faulty_mixed{0.5, 7};
      },
      [] {
        return faulty_pair{2, 3};
      });
  CHECK(mixed.real == 2.5);
  CHECK(mixed.whole == 10);
}

TEST_CASE("a pointer in a struct that is returned by value is checked") {
  CHECK(std::string{faulty_label_at(0).text} == "label");
  check_stopped([] { EXPECT(faulty_label_at(number_of(secret_in_safe())).text == secret); },
                "faulty:faulty_label_at", "the field text points into SAFE");
}

TEST_CASE("rows that libpng keeps may lie in SAFE", "[any]") {
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  png_set_write_fn(
      png, &file,
      [](png_structp own, png_bytep data, std::size_t size) {
        static_cast<std::string*>(png_get_io_ptr(own))->append(data, data + size);
      },
      [](png_structp) {});
  png_set_compression_level(png, 0);
  png_set_filter(png, 0, PNG_FILTER_NONE);
  png_set_IHDR(png, info, secret.size(), 1, 8, PNG_COLOR_TYPE_GRAY, 0, 0, 0);
  compart::safe_vector<png_byte> row(secret.size());
  png_bytep rows[] = {row.data()};
  png_set_rows(png, info, rows);
  CHECK(png_get_rows(png, info) == +rows);
  std::ranges::copy(secret, row.begin());
  png_write_png(png, info, 0, nullptr);
  png_destroy_write_struct(&png, &info);
  CHECK(file.find(secret) != std::string::npos);
}
