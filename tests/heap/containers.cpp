#include <map>
#include <random>
#include <unordered_set>

#include "support/test.hpp"

TEST_CASE("a short safe_string is in SAFE, even after it has been moved from", "[any][heap]") {
  compart::safe_string text = "pin";
  CHECK(compart::is_safe(text.data()));
  const compart::safe_string moved = std::move(text);
  text = "1";
  text.shrink_to_fit();
  CHECK(compart::is_safe(text.c_str()));
  CHECK(compart::is_safe(moved.c_str()));
  CHECK(compart::is_safe(moved.substr(1).c_str()));
  CHECK(compart::is_safe((moved + "!").c_str()));
}

TEST_CASE("safe_string edits as std::string does", "[any][heap]") {
  std::mt19937 random{7};
  compart::safe_string ours;
  std::string theirs;
  for (int step = 0; step < 3'000; ++step) {
    const std::size_t position = random() % (theirs.size() + 1), count = random() % 12;
    const std::string piece(random() % 9, static_cast<char>('a' + random() % 26));
    const auto choice = random() % 8;
    const auto edit = [&](auto& text) {
      switch (choice) {
        case 0: text += piece; break;
        case 1: text.insert(position, piece); break;
        case 2: text.erase(position, count); break;
        case 3: text.replace(position, count, piece); break;
        case 4: text.resize(position + count, '#'); break;
        case 5: text.push_back('!'); break;
        case 6: text.insert(position / 2, std::string_view{text}.substr(position, count)); break;
        default: text = text.substr(count < position ? count : 0);
      }
    };
    edit(ours);
    edit(theirs);
    REQUIRE(std::string_view{ours} == theirs);
    REQUIRE(ours.c_str()[ours.size()] == '\0');
    REQUIRE(ours.find(piece) == theirs.find(piece));
  }
  CHECK_THROWS_AS(ours.at(ours.size()), std::out_of_range);
  CHECK_THROWS_AS(ours.erase(ours.size() + 1), std::out_of_range);
  CHECK(std::unordered_set<compart::safe_string>{"a", "b", "a"}.size() == 2);
  CHECK((compart::safe_string{"a"} < compart::safe_string{"b"}));
}

TEST_CASE("what is cut off a safe_string is zeroed", "[any][heap]") {
  compart::safe_string text{secret};
  const char* characters = text.data();
  text.resize(2);
  CHECK(std::string(characters, secret.size()) == "at" + std::string(secret.size() - 2, '\0'));
}

TEST_CASE("standard containers live in SAFE with safe_allocator", "[any][heap]") {
  struct alignas(256) wide {
    char first;
  };
  const compart::safe_vector<wide> vector(3);
  CHECK(compart::is_safe(vector.data()));
  CHECK(number_of(vector.data()) % 256 == 0);
  std::map<int, int, std::less<>, compart::safe_allocator<std::pair<const int, int>>> map;
  CHECK(compart::is_safe(&map[1]));
}

TEST_CASE("make_safe constructs in SAFE, and frees through any base or after a throw", "[any][heap]") {
  struct first {
    virtual ~first() = default;
  };
  struct second {
    virtual ~second() = default;
  };
  static const void* place = nullptr;
  static int destroyed = 0;
  struct both : first, second {
    explicit both(bool refuse) {
      place = this;
      if (refuse) throw std::runtime_error{"refused"};
    }
    ~both() override { ++destroyed; }
  };
  CHECK_THROWS_AS(compart::make_safe<both>(true), std::runtime_error);
  const void* refused_place = place;
  compart::safe_ptr<second> object = compart::make_safe<both>(false);
  CHECK(compart::is_safe(object.get()));
  CHECK(place == refused_place);
  object.reset();
  CHECK(destroyed == 1);
}
