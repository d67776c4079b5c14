#pragma once

#include <array>
#include <compart/marshal/memory.hpp>
#include <map>

#include "helper.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace remote {

// A piece of a helper's arena that is given back with it.
class block : public room {
 public:
  explicit block(const room& taken) : room{taken} {}
  block(const block&) = delete;
  block& operator=(const block&) = delete;
  ~block() { give_back(); }
};

// One thread's dealings with a helper, within one time limit. Any of them may throw a breach.
class conversation {
 public:
  conversation(std::shared_ptr<helper> other, os::nanoseconds time_limit);
  conversation(const conversation&) = delete;
  conversation& operator=(const conversation&) = delete;
  virtual ~conversation();

  // Sends a call or a service, and serves what the helper asks until its result is in `message`.
  void exchange(wire::message& message);
  word ask_for(wire::service asked, word a = 0, word b = 0, word c = 0);

  // For a copy that the library is to get, and then for our own use.
  virtual room take_room(std::size_t size, placement where);
  block allocate(std::size_t size) { return block{conversation::take_room(size, placement::packed)}; }
  block copy_of(std::string_view text);

  // The helper's own memory. Reads are cached until it next runs a library's code.
  void read(void* to, word from, std::size_t size);
  word read_word(word from);
  std::string read_text(word from, std::size_t limit);
  // With its zero.
  std::size_t text_size(word from, std::size_t limit);
  void write(word to, std::string_view bytes);
  // Has the helper's sanitizer look at memory that the application is about to use.
  void inspect(word start, std::size_t size);
  void forget_reads() { pages_.clear(); }

  [[nodiscard]] bool is_waiting_for_us() const { return line_ != nullptr && !line_->is_busy; }

  // After the application has left a callback by a jump or an exception.
  virtual void unwind();

  // False if the helper was gone before it took the last request.
  [[nodiscard]] bool was_heard() const { return line_ != nullptr && line_->was_heard(); }

  patience& wait() { return wait_; }
  line& own_line();
  // No later thread gets it, as one may get its id.
  static word number_of_this_thread();

  const std::shared_ptr<helper> peer;

 protected:
  // These put the answer in the message.
  virtual void on_callback(wire::message& message);
  virtual void on_system_call(wire::message& message);
  virtual std::string random_bytes(std::size_t size);

  // Calls take(bytes, how many came before them, their count).
  template <class Take>
  void read_in_pieces(word from, std::size_t size, Take take);
  void open_pages(const piece_pool::piece& taken);

  // Gives the line a new thread in the helper, with none of its last user's thread-local data.
  void renew_line();

  line* line_ = nullptr;
  patience wait_;

 private:
  using page = std::array<std::byte, arch::page_size>;

  line& find_line();
  [[nodiscard]] bool may_be_saved(const wire::message& callback) const;
  void serve_saved_callbacks(line& used, const wire::message& later);
  const page& page_at(word address);
  word leave_to_helper(const wire::message& call);
  void relay_output(wire::message& message);

  word open_call_ = 0;  // the number of the last call that was sent
  unsigned services_open_ = 0;
  bool has_returned_ = false;  // though its saved callbacks are still being served
  call_map<word, page> pages_;
};

template <class Take>
void conversation::read_in_pieces(word from, std::size_t size, Take take) {
  constexpr std::size_t largest_piece = std::size_t{256} << 10;
  for (std::size_t done = 0, piece = 0; done < size; done += piece) {
    const word next = from + done;
    if (size - done > arch::page_size) {
      const block carrier = allocate(piece = std::min(size - done, largest_piece));
      ask_for(wire::service::copy, carrier.address.bits, next, piece);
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
