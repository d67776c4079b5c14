// Changes a script by words and lines, since most changes of single bytes would only misspell a name.

#include <random>
#include <string>

#include "script.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace {

constexpr std::string_view values =
    "0 1 2 3 4 5 8 16 17 63 64 65 255 4095 4096 4097 65536 0x100000 0x400000 0x7fffffff 0x80000000 "
    "0xffffffff 0x100000000 0x4000000000000000 0x8000000000000000 -1 -2 -8 a0 a1 a2 a3 a4 a0@ a1@ answer "
    "own own+4095 own+65528 own+65535 heap safe";
constexpr std::string_view offsets = "+1 -1 +2 +4 +8 -8 +16 -16 +32 +64 +4096 @";
// Each ? becomes a value.
constexpr std::string_view lines =
    "return ?;put ? ?;put4 ? ?;fill ? ? ?;fill own 65536 ?;callback ? ? ? ? ?;syscall ? ? ? ?;"
    "syscall 0 ? own ?;syscall 1 2 ? ?;syscall 8 ? ? ?;syscall 20 1 ? ?;syscall 72 5 ? ?;syscall 87 ?;"
    "syscall 257 0 ? ?;syscall 318 ? ?;send ? ? ? ? ? ? ?;send 4 ? ? ? ? ?;send 5 ? ? ? ? ? ?;die;exit;"
    "unheard\nexit;last_words 11 ? ? ? ? ? %s{}\ndie;last_words ? ? ? ? ? ? \x1b[\nexit";
constexpr std::string_view requests =
    "copy copy copy reallocate release open_pages receive_descriptor open_stream close_stream find unwind";

class mutator {
 public:
  mutator(std::string_view text, unsigned seed) : random_{seed}, own_words_{hostile::split(text, ' ')} {
    for (const std::string_view line : hostile::split(text, '\n')) lines_.emplace_back(line);
  }

  // The first line names the application's part, and stays.
  void change() {
    if (lines_.size() < 2) return lines_.push_back("on copy");
    const auto place = lines_.begin() + 1 + static_cast<std::ptrdiff_t>(below(lines_.size() - 1));
    switch (below(10)) {
      case 0: lines_.erase(place); break;
      case 1:
      case 2: lines_.insert(place, std::string{lines_[1 + below(lines_.size() - 1)]}); break;
      case 3: lines_.insert(place, new_line()); break;
      case 4: add_reply_to_service(); break;
      default: change_word(*place);
    }
  }

  [[nodiscard]] std::string text() const {
    std::string whole;
    for (const std::string& line : lines_) whole.append(line).push_back('\n');
    return whole;
  }

 private:
  std::size_t below(std::size_t end) { return random_() % end; }

  std::string_view one_of(std::string_view list, char separator = ' ') {
    const std::vector<std::string_view> all = hostile::split(list, separator);
    return all.empty() ? "" : all[below(all.size())];
  }

  std::string_view new_value() {
    return below(3) != 0 ? one_of(values) : one_of(own_words_[below(own_words_.size())], '\n');
  }

  std::string new_line() {
    std::string line;
    for (const char each : one_of(lines, ';')) each == '?' ? line += new_value() : line += each;
    return line;
  }

  // After some honest ones, so that it reaches later requests too.
  void add_reply_to_service() {
    const std::string heading = "on " + std::string{one_of(requests)};
    lines_.insert(lines_.end(), 1 + below(1 + below(16)), heading);
    lines_.push_back(new_line());
  }

  void change_word(std::string& line) {
    const std::vector<std::string_view> words = hostile::split(line, ' ');
    if (words.size() < 2 || words[0] == "on") return;
    const std::string_view old = words[1 + below(words.size() - 1)];
    const std::string changed =
        below(3) == 0 ? std::string{old}.append(one_of(offsets)) : std::string{new_value()};
    line.replace(static_cast<std::size_t>(old.data() - line.data()), old.size(), changed);
  }

  std::mt19937 random_;
  std::vector<std::string_view> own_words_;
  std::vector<std::string> lines_;
};

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  const std::string_view text{reinterpret_cast<const char*>(data), size};
  if (seed % 16 == 0 || text.find_first_not_of(' ') == std::string_view::npos)
    return LLVMFuzzerMutate(data, size, most);
  mutator changed{text, seed};
  changed.change();
  return changed.text().copy(reinterpret_cast<char*>(data), most);
}
