#include <compart/zlib.hpp>

#include "patches/shop.hpp"
#include "support/patches.hpp"
#include "support/sample_text.hpp"

long COMPART_BODY(price_of)(long count, const char* /*coupon*/) {
  if (count < 0) throw std::domain_error{"a negative count"};
  return 100 * count;
}
long COMPART_BODY(tax_on)(long amount) { return amount / 5; }

namespace {

// Returns what `observe` gives before the example is applied, and after.
template <class Observe>
auto around_example(const std::string& name, Observe observe) {
  const auto before = observe();
  apply_file(name, built("examples/patches/" + name + ".so"));
  const auto after = observe();
  repairs().revert(name);
  EXPECT(observe() == before && unload_waits_for().empty());
  return std::pair{before, after};
}

bytes packed_at(const bytes& text, int level) {
  bytes packed(compressBound(text.size()));
  uLongf size = packed.size();
  EXPECT(compress2(packed.data(), &size, text.data(), text.size(), level) == Z_OK);
  packed.resize(size);
  return packed;
}

int result_of_inflating(bytes packed) {
  bytes text(1'000'000);
  z_stream stream{};
  inflateInit(&stream);
  stream.next_in = packed.data(), stream.avail_in = static_cast<uInt>(packed.size());
  stream.next_out = text.data(), stream.avail_out = static_cast<uInt>(text.size());
  const int result = inflate(&stream, Z_FINISH);
  inflateEnd(&stream);
  return result;
}

}  // namespace

TEST_CASE("each kind of example patch does what it says") {
  const ending end = in_child([] {
    const bytes text = sample_text(50'000), bomb = packed_at(bytes(1'000'000), 9);
    const auto [best, capped] = around_example("changed_logic", [&] { return packed_at(text, 9); });
    EXPECT(capped != best && capped == packed_at(text, 1));
    around_example("new_import", [] { return result_of_inflating({1, 2, 3}); });
    EXPECT(around_example("new_function", [&] { return result_of_inflating(bomb); }) ==
           std::pair{Z_STREAM_END, Z_DATA_ERROR});
    const temporary_folder folder;
    const auto [buffered, flushed] = around_example("added_call", [&] {
      gzFile log = gzopen((folder / "log").c_str(), "w");
      gzputs(log, "a line");
      const std::size_t size = file_content(folder / "log").size();
      gzclose(log);
      return size;
    });
    EXPECT(buffered == 0 && flushed != 0);
    EXPECT(around_example("new_string", [] { return std::string_view{zError(Z_DATA_ERROR)}; }).second ==
           "the upload is damaged");
  });
  check_passed(end);
  CHECK(count_of(end.output, "bad data after 2 bytes\n") == 1);
}

TEST_CASE("the application's own functions are replaced and patched, with SAFE open", "[any]") {
  check_passed(in_child([] {
    EXPECT(price_of(2, secret_in_safe()) == 200 && apply_as("sale", "sale") == "applied" &&
           price_of(2, secret_in_safe()) == 198);
    const auto higher = compart::replace<tax_on>([](auto next, long amount) { return 2 * next(amount); });
    EXPECT(price_of(2, secret_in_safe()) == 196);
    try {
      EXPECT(price_of(-1, "") == 0 && false);
    } catch (const std::domain_error&) {
      repairs().revert("sale");
    }
    EXPECT(price_of(2, secret_in_safe()) == 200 && compart::stats("application").calls == 7);
  }));
}
