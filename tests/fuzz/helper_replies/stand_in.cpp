#include "stand_in.hpp"

#include <optional>
#include <string>

#include "values.hpp"

namespace hostile {
namespace {

namespace arch = compart::detail::arch;

constexpr word library_base = 0x5000'0000'0000, stubs = 0x6000'0000'0000, stub_size = 16;

// What one input has and has done, through all the helpers that it outlives.
struct performance {
  script text;
  std::map<std::string_view, word> names;
  std::multimap<std::string, word, std::less<>> results;
  int steps_left = 1'000;  // replies may repeat and nest, and only the time limit would end that
};

// The self-test needs a helper before any constructor has run.
performance& current() {
  static auto& only = *new performance;
  return only;
}

std::string_view name_of(wire::service asked) {
  using enum wire::service;
  switch (asked) {
    case copy: return "copy";
    case reallocate: return "reallocate";
    case release: return "release";
    case open_pages: return "open_pages";
    case receive_descriptor: return "receive_descriptor";
    case close_descriptor: return "close_descriptor";
    case open_stream: return "open_stream";
    case close_stream: return "close_stream";
    case find: return "find";
    default: return "service";
  }
}

class helper {
 public:
  explicit helper(wire::header& shared) : shared_{shared}, memory_{reinterpret_cast<std::byte*>(&shared)} {
    shared.channels[0].to_application.post({wire::verb::returned, 2, 0, 0, 0, {stubs}});
  }

  bool take_turn(word awaited) {
    const std::size_t index = (awaited - reinterpret_cast<word>(shared_.channels)) / sizeof(wire::channel);
    if (index >= wire::most_channels) return false;
    link_ = &shared_.channels[index];
    std::uint32_t& seen = seen_[index];
    if (has_exited || !link_->to_helper.has_news(seen)) return true;
    wire::message heard{};
    link_->to_helper.take(seen, heard);
    if (heard.says == wire::verb::call || heard.says == wire::verb::service) {
      link_->calls_begun = seen;
      begin(heard, wire::number_of_request(seen));
    } else {
      resume(heard);
    }
    while (!has_exited && !speak()) {
    }
    return true;
  }

  bool has_exited = false;

 private:
  struct open_request {
    wire::message asked;
    word number;
    std::string name;
    std::span<const step> steps{};
    word result = 0;
  };

  void begin(const wire::message& asked, word number) {
    const bool is_call = asked.says == wire::verb::call;
    const auto service = static_cast<wire::service>(asked.subject);
    open_.push_back({asked, number, is_call ? functions_[asked.subject] : std::string{name_of(service)}});
    if (!is_call) open_.back().result = serve(service, asked.values);
    // It is sound until a library's code has run in it. One that fails to start ends the program.
    is_taken_over_ |= is_call;
    if (is_taken_over_) open_.back().steps = current().text.next_reply(open_.back().name, is_call);
    if (!is_call && service == wire::service::try_forbidden_call) open_.back().steps = forbidden_call_;
  }

  void resume(const wire::message& heard) {
    while (open_.size() > 1 && open_.back().number != heard.detail) open_.pop_back();
    if (open_.empty()) open_.push_back({heard, heard.detail, "answer"});
    current().names["answer"] = heard.values[0];
    if (heard.says == wire::verb::unwind) open_.back().steps = current().text.next_reply("unwind", false);
  }

  // As an honest helper does. The reply can then change all of it.
  word serve(wire::service asked, const word* given) {
    using enum wire::service;
    switch (asked) {
      case copy: copy_or_crash(given[0], given[1], given[2]); return 0;
      case reallocate: return memory_.allocate();
      case open_pages: memory_.open_pages(given[0], given[1]); return 0;
      case receive_descriptor: return wire::descriptors::first_given + 1;
      case open_stream: return given[0];
      case load:
      case base_of: return library_base;
      case find: {
        const word address = library_base + 16 * (functions_.size() + 1);
        functions_[address] = reinterpret_cast<const char*>(memory_.at(given[1]).data());
        return address;
      }
      default: return 0;
    }
  }

  void copy_or_crash(word to, word from, std::size_t size) {
    const std::span<std::byte> source = memory_.at(from);
    const std::size_t done = memory_.write(to, source.data(), std::min(size, source.size()));
    if (done == size) return;
    shared_.ending.signal = SIGSEGV;
    shared_.ending.code = SEGV_MAPERR;
    shared_.ending.address = (done == source.size() ? from : to) + done;
    die();
  }

  void die() {
    link_->to_application.post({wire::verb::died, 0, 0, 0, 0, {}});
    has_exited = true;
  }

  // Takes one step. False if the application is still waiting.
  bool speak() {
    open_request& request = open_.back();
    if (request.steps.empty()) return send({wire::verb::returned, 2, 0, 0, 0, {request.result}});
    if (--current().steps_left < 0) return die(), true;
    const step& words = request.steps.front();
    request.steps = request.steps.subspan(1);
    const value_reader reader{request.asked.values, current().names, memory_};
    // Those that are left out are zero.
    std::vector<word> values(words.size() + wire::most_values + 5);
    for (std::size_t index = 1; index < words.size(); ++index)
      values[index - 1] = reader.value_of(words[index]);
    if (const std::optional<wire::message> said = message_for(words[0], values)) return send(*said);
    act(words, values);
    return false;
  }

  static std::optional<wire::message> message_for(std::string_view verb, std::span<const word> values) {
    wire::message said{};
    if (verb == "return") {
      said = {wire::verb::returned, 2, 0, 0, 0, {values[0], values[1]}};
    } else if (verb == "callback") {
      constexpr std::size_t in_registers = arch::integer_argument_registers;
      said = {wire::verb::callback, wire::most_values, 0, (values[0] - stubs) / stub_size, 0, {}};
      std::copy_n(&values[1], in_registers, said.values);
      std::copy_n(&values[1 + in_registers], wire::callback_stack_words,
                  said.values + in_registers + arch::floating_argument_registers);
    } else if (verb == "syscall") {
      said = {wire::verb::system_call, 6, 0, values[0], 0, {}};
      std::copy_n(&values[1], said.count, said.values);
    } else if (verb == "send") {
      said = {static_cast<wire::verb>(values[0]),
              static_cast<std::uint16_t>(values[1]),
              static_cast<int>(values[2]),
              values[3],
              values[4],
              {}};
      std::copy_n(&values[5], wire::most_values, said.values);
    } else {
      return std::nullopt;
    }
    return said;
  }

  void act(const step& words, std::span<const word> values) {
    const std::string_view verb = words[0];
    if (verb == "set" && words.size() > 1) {
      current().names[words[1]] = values[1];
    } else if (verb == "put" || verb == "put4") {
      const std::size_t size = verb == "put" ? sizeof(word) : 4;
      for (std::size_t index = 1; index + 1 < words.size(); ++index)
        memory_.write(values[0] + (index - 1) * size, &values[index], size);
    } else if (verb == "text") {
      const std::string text{words.back()};
      memory_.write(values[0], text.c_str(), text.size() + 1);
    } else if (verb == "fill") {
      const std::span<std::byte> place = memory_.at(values[0]);
      std::fill_n(place.begin(), std::min(values[1], place.size()), static_cast<std::byte>(values[2]));
    } else if (verb == "last_words") {
      leave_last_words(values, words.back());
    } else if (verb == "unheard") {
      --link_->calls_begun;
    } else if (verb == "die") {
      die();
    } else if (verb == "exit") {
      has_exited = true;
    }
  }

  void leave_last_words(std::span<const word> values, std::string_view text) {
    wire::last_words& ending = shared_.ending;
    ending.signal = static_cast<int>(values[0]);
    ending.code = static_cast<int>(values[1]);
    ending.access = static_cast<std::uint8_t>(values[2]);
    ending.is_stack_overflow = static_cast<std::uint8_t>(values[3]);
    ending.address = values[4];
    for (std::size_t index = 0; index < std::min(values[5], sizeof ending.text); ++index)
      ending.text[index] = index % (text.size() + 1) < text.size() ? text[index % (text.size() + 1)] : '\n';
  }

  bool send(wire::message said) {
    const std::uint16_t claimed = said.count;
    said.count = std::min<std::uint16_t>(claimed, wire::most_values);
    link_->to_application.post(said);
    // The mailbox has no way to post a count that is too large. Its message follows the sequence number.
    std::memcpy(reinterpret_cast<std::byte*>(&link_->to_application) + alignof(wire::message) +
                    offsetof(wire::message, count),
                &claimed, sizeof claimed);
    if (said.says != wire::verb::returned) return true;
    current().results.emplace(open_.back().name, said.values[0]);
    open_.pop_back();
    return true;
  }

  wire::header& shared_;
  wire::channel* link_ = nullptr;
  address_space memory_;
  std::map<std::size_t, std::uint32_t> seen_;
  std::map<word, std::string> functions_;
  std::vector<open_request> open_;
  bool is_taken_over_ = false;
  const std::vector<step> forbidden_call_{step{"syscall", "41"}};  // socket
};

helper* running = nullptr;  // from its first turn
bool is_started = false;

}  // namespace

void play(std::string_view text, std::map<std::string_view, word> names) {
  current() = {script{text}, std::move(names), {}};
}

word least_result_of(std::string_view function, word mask) {
  word least = mask;
  for (auto [each, end] = current().results.equal_range(function); each != end; ++each)
    least = std::min(least, each->second & mask);
  return least;
}

void start_helper() {
  kill_helper();
  is_started = true;
}

void kill_helper() {
  delete std::exchange(running, nullptr);
  is_started = false;
}

bool is_helper_running() { return is_started && (running == nullptr || !running->has_exited); }
bool is_helper_reaped() { return !is_started; }

bool take_turn(word awaited) {
  if (running != nullptr) return running->take_turn(awaited);
  // The first wait is for the greeting, which tells where the application has the arena.
  constexpr word greeting = offsetof(wire::header, channels) + offsetof(wire::channel, to_application);
  if (is_started) running = new helper{*reinterpret_cast<wire::header*>(awaited - greeting)};
  return is_started;
}

}  // namespace hostile
