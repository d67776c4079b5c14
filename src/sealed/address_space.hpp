#pragma once

#include "helper/helper.hpp"
#include "threads.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote::sealed {

// Maps over pages of ours. False with errno set on failure, and they may then be only reserved.
bool replace_pages(address_range pages, int protection, int flags, int file = -1, std::size_t offset = 0);

// Addresses that are mapped from their start on, as far as they have been needed. What is given back stays
// reserved, so one comparison tells whether an address is the compartment's.
class stretch {
 public:
  stretch(word begin, std::size_t most) : room_{begin, most} {}
  stretch(const stretch&) = delete;
  stretch& operator=(const stretch&) = delete;
  ~stretch();

  [[nodiscard]] address_range room() const { return room_; }
  // How much of it there is from this address on.
  [[nodiscard]] std::size_t size_from(word address) const {
    const std::size_t size = reserved_.load(std::memory_order_acquire);
    return size - std::min(address - room_.begin, size);
  }
  [[nodiscard]] bool holds(address_range range) const {
    return size_from(range.begin) >= std::max(range.size, word{1});
  }

  // The rest is for one caller at a time, and sets errno on failure.
  bool extend(std::size_t end);
  // Pages that nothing can touch yet, or an empty range.
  address_range take(std::size_t size);
  // They may be free already.
  void give_back(address_range pages);
  [[nodiscard]] std::size_t taken() const { return top_ - free_bytes_; }

 private:
  const address_range room_;
  std::atomic<std::size_t> reserved_ = 0;
  std::size_t top_ = 0, free_bytes_ = 0;
  call_map<word, word> holes_;  // their ends, by their starts
};

// All of one compartment's memory, under its key. The library's system calls can change only its own part.
class address_space final : public nearby_memory, public piece_pool {
 public:
  // Where all of them lie. Throws std::runtime_error.
  static address_range choose_window();

  // Throws std::runtime_error.
  explicit address_space(int own_key);

  void read(void* to, word from, std::size_t size) const override;
  void write(word to, std::string_view bytes) const override;
  [[nodiscard]] std::size_t length_of(word text, std::size_t limit) const override;
  // False if the memory is not the compartment's, or cannot be used.
  [[nodiscard]] bool try_read(void* to, word from, std::size_t size) const;
  [[nodiscard]] bool try_write(word to, const void* from, std::size_t size) const;
  [[nodiscard]] bool holds(address_range range) const { return size_from(range.begin) >= range.size; }
  [[nodiscard]] breach breach_at(arch::memory_access access, word address) const;

  // These answer as the system calls do.
  long map(word place, std::size_t size, int protection, int flags, int file, off_t offset);
  long unmap(word place, std::size_t size);
  long remap(word place, std::size_t size, std::size_t wanted, int flags);
  long protect(word place, std::size_t size, int protection);
  long advise(word place, std::size_t size, int advice);
  word set_break(word wanted);

  // So that any thread of the library's faults.
  void close_mappings() const;

  // Throws `unsupported`.
  address_range take_stack(std::size_t size);
  void give_back_stack(address_range stack);

  // The rooms for copies.
  [[nodiscard]] std::size_t capacity() const override { return rooms_.room().size; }
  [[nodiscard]] std::byte* at(std::size_t offset) const override { return rooms_.room().data() + offset; }
  [[nodiscard]] bool empty(address_range pages) const override { return os::advise(pages, MADV_DONTNEED); }
  [[nodiscard]] bool open(address_range pages, int protection = os::read_write) const;

  ordered_mutex& mutex() { return mutex_; }

  const int key;

 private:
  class slot {
   public:
    slot();
    slot(const slot&) = delete;
    slot& operator=(const slot&) = delete;
    ~slot();

    [[nodiscard]] word start() const { return start_; }

   private:
    std::size_t index_ = 0;
    word start_ = 0;
  };

  bool extend(std::size_t end) override { return rooms_.extend(end); }
  [[nodiscard]] std::size_t size_from(word address) const;
  [[nodiscard]] bool has_room_for(std::size_t more) const;
  [[nodiscard]] bool is_librarys(address_range pages) const {
    return mappings_.holds(pages) || heap_.holds(pages);
  }

  const slot slot_;
  stretch heap_, mappings_, stacks_, rooms_;
  word break_;
};

}  // namespace compart::detail::remote::sealed
#pragma GCC visibility pop
