#pragma once

#include <array>
#include <map>

#include "helper.hpp"
#include "lockstep/replay.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace remote {

// A piece of a helper's arena. It may outlive the helper, but its bytes must not be used then.
class block {
 public:
  block() = default;
  block(const std::shared_ptr<helper>& owner, region::piece taken, std::size_t start);
  block(block&& other) noexcept { *this = std::move(other); }
  block& operator=(block&& other) noexcept;
  ~block();

  std::byte* bytes = nullptr;
  word address = 0;  // in the helper
  std::size_t room = 0;
  std::size_t secret_bytes = 0;  // to be wiped

 private:
  std::weak_ptr<helper> owner_;
  region::piece piece_;
};

// One thread's dealings with a helper, within one time limit. Any of them may throw a breach.
class conversation {
 public:
  enum class placement : std::uint8_t { packed, before_guard, at_start };

  conversation(std::shared_ptr<helper> other, os::nanoseconds time_limit);
  conversation(const conversation&) = delete;
  conversation& operator=(const conversation&) = delete;
  virtual ~conversation() = default;

  // Waits until a new helper is confined.
  void greet();

  // Sends a call or a service, and serves what the helper asks until its result is in `message`.
  void exchange(wire::message& message);
  word ask_for(wire::service asked, word a = 0, word b = 0, word c = 0);

  block allocate(std::size_t size, placement where = placement::packed);
  block copy_of(std::string_view text);

  // The helper's own memory. Reads are cached until it next runs a library's code.
  void read(void* to, word from, std::size_t size);
  word read_word(word from);
  std::string read_text(word from, std::size_t limit);
  void write(word to, const void* from, std::size_t size, bool holds_pointers = false);
  // Has the helper's sanitizer look at memory that the application is about to use.
  void inspect(word start, std::size_t size);
  void forget_reads() { pages_.clear(); }

  // Returns its number there, or -1 if it is not open here.
  int give_descriptor(int descriptor);

  [[nodiscard]] bool is_waiting_for_us() const { return line_ != nullptr && !line_->is_busy; }

  // After the application has left a callback by a jump or an exception.
  void unwind();

  // False if the helper was gone before it took the last request.
  [[nodiscard]] bool was_heard() const;

  const std::shared_ptr<helper> peer;
  replay followers;

 protected:
  // These put the answer in the first value.
  virtual void on_callback(wire::message& message);
  virtual void on_system_call(wire::message& message);
  virtual std::string random_bytes(std::size_t size);

  // Calls take(bytes, how many came before them, their count).
  template <class Take>
  void read_in_pieces(word from, std::size_t size, Take take);
  void open_pages(const region::piece& taken);

  line& own_line();
  // Needs the mutex of the lines. It belongs to no thread yet.
  line& add_line();
  void send(line& used, const wire::message& message);
  void receive(line& used, wire::message& message);
  // Ends the system call that the library may be blocked in.
  void interrupt(const line& used);

  line* line_ = nullptr;
  os::nanoseconds limit_, time_left_;
  bool may_be_cancelled = false;
  // It is a call of the application's, whose signal handlers are postponed except while it waits.
  bool is_for_application = false;

 private:
  using page = std::array<std::byte, arch::page_size>;

  line& find_line();
  // Needs the mutex of the lines.
  word ask_manager(wire::service asked, std::size_t index, word detail = 0);
  void sleep_until_news(line& used);
  // Returns the time that counts against the limit.
  os::nanoseconds sleep_once(line& used, os::nanoseconds most) const;
  const page& page_at(word address);
  void write_alone(word to, std::string_view bytes);
  word leave_to_helper(const wire::message& call);
  void relay_output(wire::message& message);

  unsigned services_open_ = 0, interruptions_seen_ = 0;
  call_map<word, page> pages_;
};

template <class Take>
void conversation::read_in_pieces(word from, std::size_t size, Take take) {
  constexpr std::size_t largest_piece = std::size_t{256} << 10;
  for (std::size_t done = 0, piece = 0; done < size; done += piece) {
    const word next = from + done;
    if (size - done > arch::page_size) {
      const block carrier = allocate(piece = std::min(size - done, largest_piece));
      ask_for(wire::service::copy, carrier.address, next, piece);
      take(carrier.bytes, done, piece);
    } else {
      piece = std::min(size - done, arch::page_size - next % arch::page_size);
      take(page_at(next).data() + next % arch::page_size, done, piece);
    }
  }
}

}  // namespace remote
}  // namespace compart::detail
#pragma GCC visibility pop
