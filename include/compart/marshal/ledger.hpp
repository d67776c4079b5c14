#pragma once

#include <vector>

#include <compart/fault/violation.hpp>
#include <compart/marshal/memory.hpp>
#include <compart/marshal/node_map.hpp>
#include <compart/runtime/levels.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

enum class caller : std::uint8_t {
  application,
  library,                  // another wrapped library: it may not pass SAFE, and its callbacks stay inside
  replacement_for_library,  // may pass SAFE, but the callbacks are still that library's
};

// Where a call stands for the copies of its outputs, should the application leave it from a callback.
enum class output_state : std::uint8_t { with_library, held_during_callback, published };

struct used_handle {
  const field* what = nullptr;
  word address = 0;
  handle_record* record = nullptr;  // the call holds it
  bool is_detached = false;         // out of the registry while the library destroys the handle
};

// What a back end has to keep for as long as a call's loans.
class call_state {
 public:
  virtual void abandon() = 0;
  virtual void destroy() = 0;

 protected:
  ~call_state() = default;
};

// Structs of a library's whose pointers are yet to be followed.
struct unread_structs {
  const field* what;
  const record* type;
  library_address source;
  address_range place;
  std::size_t first_size;  // the rest are the children of those, and theirs
};

// Keeps a few records of one kind, so that most calls take no lock for them.
template <class Member>
class spare_records {
 public:
  spare_records() = default;
  spare_records(const spare_records&) = delete;
  spare_records& operator=(const spare_records&) = delete;
  ~spare_records() { destroy_list(first_); }

  Member& take() {
    if (first_ == nullptr) return make();
    --count_;
    return *std::exchange(first_, first_->next);
  }

  [[gnu::noinline]] void recycle(Member* list) {
    constexpr unsigned most = 8;
    for (; list != nullptr && count_ < most; ++count_) {
      Member* each = std::exchange(list, list->next);
      each->end();
      each->next = std::exchange(first_, each);
    }
    if (list != nullptr) destroy_list(list);
  }

 private:
  [[gnu::cold, gnu::noinline]] static Member& make() { return *make_private<Member>(); }

  Member* first_ = nullptr;
  unsigned count_ = 0;
};

// All that one call has lent and uses. It lies in private memory, and its level keeps it for the next call.
class ledger final : public call_records {
 public:
  level* frame = nullptr;
  const signature* function = nullptr;  // null in a callback of a call that took the short cut
  library_memory* memory = nullptr;
  call_state* state = nullptr;
  caller made_by = caller::application;
  word values[most_parameters] = {};  // as the caller passed them
  const field* argument = nullptr;    // the parameter, or the callback's answer, that is being lent

  used_handle created;
  std::size_t handle_count = 0;
  loan* loans = nullptr;
  grant* grants = nullptr;
  twin_set* twins = nullptr;  // of what no handle keeps
  spare_records<loan> spare_loans;
  spare_records<grant> spare_grants;
  // Here, since a violation skips destructors.
  std::vector<unread_structs> unread;
  std::vector<std::byte> one_struct;
  node_map nodes;
  bool has_kept = false, needs_record = false;
  bool result_is_hooks = false;  // an owned result is a block of an allocator hook's, not of malloc's
  output_state outputs = output_state::with_library;

  // In `fail` mode, and for an isolated library.
  handle_resources* resources = nullptr;
  handle_resources* spare_resources = nullptr;
  bool has_callers_resources = false;

  word markers = 0;  // the state of their generator
  // Outputs that the caller left out, but that a length depends on.
  std::size_t scratch_used = 0;
  alignas(std::max_align_t) std::byte scratch[2 * largest_record] = {};

  ledger() = default;
  ledger(const ledger&) = delete;
  ledger& operator=(const ledger&) = delete;
  ~ledger() {
    destroy_list(loans);
    destroy_list(grants);
    if (spare_resources != nullptr) destroy_private(spare_resources);
  }

  // Those that exist already.
  [[nodiscard]] std::span<used_handle> handles() { return {handles_, handle_count}; }
  // The one that a violation poisons. Null if there is none.
  [[nodiscard]] used_handle* first_handle() { return handle_count != 0 ? handles_ : nullptr; }
  // The one that keeps what the library keeps. Null if there is none.
  [[nodiscard]] used_handle* subject() { return created.what != nullptr ? &created : first_handle(); }
  [[nodiscard]] handle_record* subject_record() { return subject() != nullptr ? subject()->record : nullptr; }

  [[nodiscard]] used_handle* handle_in(const field& what) {
    if (&what == created.what) return &created;
    for (used_handle& each : handles()) {
      if (each.what == &what) return &each;
    }
    return nullptr;
  }

  void add_handle(const field& what, word address) {
    handles_[handle_count++] = {&what, address, hold(find_handle(address))};
  }

  // Whether the other is of an open call to a library in the same address space.
  [[nodiscard]] bool is_in_same_space(const ledger* other) const {
    return other != nullptr && other->memory != nullptr &&
           other->memory->address_space == memory->address_space;
  }

  // For lending that is only a check.
  void forget_records() {
    for (used_handle& each : handles()) {
      if (each.record != nullptr) let_go(*std::exchange(each.record, nullptr));
    }
  }

  [[gnu::noinline]] loan& add(loan::type of, const field& what, loan* parent, word original,
                              std::size_t size) {
    loan& added = spare_loans.take();
    added.of = of;
    added.is = {};
    added.what = &what;
    added.argument = argument;
    added.parent = parent;
    added.original = added.view.bits = original;
    added.bytes = nullptr;
    added.size = size;
    added.used = added.marker = 0;
    added.next = std::exchange(loans, &added);
    return added;
  }

  // Among this call's, and those that its handles keep.
  template <class Match>
  const loan* find_loan(Match match) {
    const loan* found = find_in(loans, match);
    for (const used_handle& each : handles()) {
      for (const kept_argument* kept = each.record != nullptr ? each.record->kept : nullptr;
           kept != nullptr && found == nullptr; kept = kept->next)
        found = find_in(kept->shared->loans, match);
    }
    return found;
  }

  template <class Match>
  const grant* find_grant(Match match) {
    const grant* found = find_in(grants, match);
    for (const used_handle& each : handles()) {
      for (const handle_record* its = each.record; its != nullptr && found == nullptr;
           its = enclosing_handle(*its)) {
        found = find_in(its->grants, match);
        if (found == nullptr) found = find_in(its->replaced, match);
      }
    }
    return found;
  }

  template <class... Args>
  [[noreturn]] void bad_result(fmt::format_string<const Args&...> format, const Args&... args) const {
    reject(violation_kind::bad_result, 0, format_text(format), fmt::make_format_args(args...));
  }

  [[noreturn, gnu::cold]] void points_into_safe(const field& what, word pointer) const {
    const os::text<96> name = label(what);
    const char* text = name.c_str();
    reject(violation_kind::bad_result, pointer, "{} points into SAFE at {:#x}",
           fmt::make_format_args(text, pointer));
  }

  [[noreturn, gnu::cold, gnu::noinline]] void reject(violation_kind kind, word address,
                                                     fmt::string_view format, fmt::format_args args) const {
    os::text<320> what;
    what.add_erased(format, args);
    memory->reject(kind, address, what.c_str());
    std::abort();
  }

  // The library is not at fault.
  [[noreturn, gnu::cold, gnu::noinline]] void refuse(const field& what, const char* reason) const {
    memory->refuse(label(what).c_str(), reason);
    std::abort();
  }

  [[gnu::noinline]] void close() {
    if (loans != nullptr) spare_loans.recycle(std::exchange(loans, nullptr));
    if (grants != nullptr) spare_grants.recycle(std::exchange(grants, nullptr));
    if (twins != nullptr) std::exchange(twins, nullptr)->destroy();
    for (const used_handle& each : handles()) {
      if (each.record != nullptr) release(*each.record);
    }
    if (created.record != nullptr) let_go(*created.record);
    created = {};
    handle_count = scratch_used = 0;
    unread.clear();
    nodes.clear();
    function = nullptr;
    memory = nullptr;
    has_kept = needs_record = result_is_hooks = false;
    outputs = output_state::with_library;
    if (resources != nullptr) leave(resources, &spare_resources);
    if (state != nullptr) std::exchange(state, nullptr)->destroy();
  }

  // Once the call can no longer fail: the library has freed the tokens of these.
  void free_replaced_blocks() const {
    for (const loan* each = loans; each != nullptr; each = each->next) {
      if (each->of == loan::type::token && each->is.freed) std::free(bytes_at(each->original));
    }
  }

  // For a call that did not return. The application's structs go back to what they were.
  [[gnu::cold, gnu::noinline]] void undo() {
    for (const loan* each = loans; each != nullptr; each = each->next) {
      if (each->of == loan::type::record && !each->is_copy() && each->is.written)
        std::memcpy(bytes_at(each->original), each->before, each->size);
    }
    for (used_handle& each : handles()) {
      if (std::exchange(each.is_detached, false)) list_handle(*each.record);
    }
    if (created.record != nullptr) end_handle(*created.record);
  }

  void abandon() override {
    if (function == nullptr && memory == nullptr) return;
    if (outputs == output_state::held_during_callback) say_if_output_is_lost();
    if (state != nullptr) state->abandon();
    undo();
    close();
  }

  [[gnu::cold]] void explain(word address, os::text<320>& report) const override {
    if (const loan* passed = loan_before(address))
      report.add(", past the {} bytes that were copied of {}", passed->size, label(*passed->what).c_str());
  }

  // The copy whose guard page an address of the library's is in, or null.
  [[nodiscard]] const loan* loan_before(word address) const {
    return find_in(loans, [&](const loan& each) {
      const word end = each.view.bits + each.size;
      return each.is_copy() && end % arch::page_size == 0 && address - end < arch::page_size;
    });
  }

  void destroy() override { destroy_private(this); }

 private:
  // It cannot be copied back now, since the callback may have freed the original.
  [[gnu::cold, gnu::noinline]] void say_if_output_is_lost() {
    static constinit std::atomic<bool> is_said;
    const bool uses_kept = std::ranges::any_of(
        handles(), [](const used_handle& each) { return flows_out(each.what->means.streams); });
    const loan* lost = find_loan([&](const loan& each) {
      return each.is_copy() && (each.what->means.stays_in_place ? uses_kept : each.is_readable_midway());
    });
    if (lost == nullptr || is_said.exchange(true)) return;
    os::say(
        "a callback has left {} by a jump or an exception, so what the library had written to its copy of {} "
        "is lost. "
        "To keep that, raise the error through the library. This is said once.",
        function->name, label(*lost->what).c_str());
  }

  void release(handle_record& used) {
    // Only the registry and this call are left.
    if (used.replaced != nullptr && used.users == 2)
      spare_grants.recycle(std::exchange(used.replaced, nullptr));
    let_go(used);
  }

  used_handle handles_[most_parameters];
};

// Null if the level has had none.
inline ledger* ledger_in(const level* frame) {
  return frame != nullptr ? static_cast<ledger*>(frame->loans) : nullptr;
}

inline ledger& ledger_of(level& frame) {
  if (frame.loans == nullptr) [[unlikely]] {
    frame.loans = make_private<ledger>();
    ledger_in(&frame)->frame = &frame;
  }
  return *ledger_in(&frame);
}

}  // namespace compart::detail
#pragma GCC visibility pop
