#pragma once

#include <vector>

#include <compart/describe/shape.hpp>
#include <compart/describe/values.hpp>
#include <compart/fault/violation.hpp>
#include <compart/handles/loan.hpp>
#include <compart/handles/record.hpp>
#include <compart/runtime/levels.hpp>
#include <compart/runtime/loaded_code.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

enum class caller : std::uint8_t {
  application,
  library,                  // another wrapped library: it may not pass SAFE, and its callbacks stay inside
  replacement_for_library,  // may pass SAFE, but the callbacks are still that library's
};

// What one call has lent. It lies in private memory, and its level keeps it for the next call.
class ledger final : public call_records {
 public:
  // The call.
  const signature* function = nullptr;
  address_range library_code;
  caller made_by = caller::application;
  const level* calling_level = nullptr;
  word (*numbered_stub)(std::size_t) = nullptr;
  word values[most_parameters] = {};  // as the caller passed them

  // The first handle among the arguments, which keeps what the library keeps.
  struct subject_handle {
    const field* what;
    word address;
    handle_record* record;
    bool detached;        // out of the registry while the library destroys the handle
    bool is_new = false;  // this call made the record
  } subject{};

  loan* first = nullptr;
  bool has_kept = false;
  std::vector<address_range> unchecked;  // here, since a violation skips destructors

  // In `fail` mode.
  handle_resources* resources = nullptr;
  handle_resources* spare_resources = nullptr;
  bool has_callers_resources = false;

  // What a call that takes the short cut has in place of loans.
  struct watched_record {
    const record* type;
    std::byte* place;
    alignas(word) std::byte before[largest_record];
  };
  std::size_t watched_count = 0;
  watched_record watched[most_watched_records] = {};

  // Such a function runs inside, and needs no stub.
  [[nodiscard]] bool is_library_code(word address) const {
    return library_code.contains(address) || keep_code_loaded(address);
  }

  ledger() = default;
  ledger(const ledger&) = delete;
  ledger& operator=(const ledger&) = delete;
  ~ledger() {
    destroy_loans(first);
    destroy_loans(spare_);
    if (spare_resources != nullptr) destroy_private(spare_resources);
  }

  loan& add(loan::type of, const field& what, const field& argument, loan* parent, word original,
            std::size_t size) {
    loan* added = spare_;
    if (added != nullptr) {
      spare_ = added->next;
      --spare_count_;
    } else {
      added = new_loan();
    }
    added->of = of;
    added->written = added->from_callback = added->carried_over = added->finished = false;
    added->what = &what;
    added->argument = &argument;
    added->parent = parent;
    added->original = added->view = original;
    added->size = size;
    added->used = 0;
    return adopt(*added);
  }

  loan& adopt(loan& added) {
    added.next = first;
    first = &added;
    return added;
  }

  // Takes the loans that match out of the ledger, as a list.
  template <class Match>
  loan* take(Match match) {
    loan* taken = nullptr;
    for (loan** link = &first; *link != nullptr;) {
      loan* each = *link;
      if (match(*each)) {
        *link = each->next;
        each->next = taken;
        taken = each;
      } else {
        link = &each->next;
      }
    }
    return taken;
  }

  // Wipes the loans of a list, and keeps a few with their pages.
  void recycle(loan* list) {
    constexpr unsigned most_spares = 8;
    while (list != nullptr && spare_count_ < most_spares) {
      loan* each = list;
      list = list->next;
      end_loan(*each);
      each->next = spare_;
      spare_ = each;
      ++spare_count_;
    }
    if (list != nullptr) destroy_loans(list);
  }

  // Among this call's loans and those that its handle keeps.
  template <class Match>
  const loan* find(Match match) const {
    const auto find_in = [&](const loan* each) {
      while (each != nullptr && !match(*each)) each = each->next;
      return each;
    };
    const loan* found = find_in(first);
    if (subject.record == nullptr) return found;
    for (const kept_argument* kept : subject.record->kept) {
      if (found == nullptr && kept != nullptr) found = find_in(kept->loans);
    }
    return found;
  }

  handle_record& subject_record() {
    if (subject.record == nullptr) subject.record = &add_handle_record(subject.address);
    return *subject.record;
  }

  void close() {
    recycle(first);
    first = nullptr;
    function = nullptr;
    subject = {};
    has_kept = false;
    if (resources != nullptr) leave(resources, &spare_resources);
  }

  // For a call that did not return. The application's structs go back to what they were.
  [[gnu::cold, gnu::noinline]] void undo() {
    for (const loan* each = first; each != nullptr; each = each->next) {
      if (each->of == loan::type::record && !each->is_copy() && each->written) {
        std::memcpy(bytes_at(each->original), each->before, each->size);
      }
    }
    if (std::exchange(subject.detached, false)) process().handles->insert(*subject.record);
  }

  void abandon() override {
    if (function == nullptr) return;
    undo();
    close();
  }
  void explain(word, os::text<320>&) const override {}
  void destroy() override { destroy_private(this); }

 private:
  [[gnu::cold, gnu::noinline]] static loan* new_loan() { return make_private<loan>(); }

  loan* spare_ = nullptr;
  unsigned spare_count_ = 0;
};

inline ledger& ledger_of(level& owner) {
  if (owner.loans == nullptr) [[unlikely]]
    owner.loans = make_private<ledger>();
  return static_cast<ledger&>(*owner.loans);
}

inline ledger* ledger_in(const level* owner) {
  return owner != nullptr ? static_cast<ledger*>(owner->loans) : nullptr;
}

// For the contents of buffers, which the statistics count.
inline void copy_counted(void* to, const void* from, std::size_t size) {
  std::memcpy(to, from, size);
  level& frame = innermost_level();
  frame.counters_of(site_of(&frame)).bytes_copied.add(size);
}

}  // namespace compart::detail
#pragma GCC visibility pop
