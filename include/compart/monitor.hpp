#pragma once

#include <compart/platform/check.hpp>
#include <compart/violation.hpp>

#ifdef COMPART_DETAIL_HAS_CXX_NAMES
namespace compart {

/// Totals since the start, over all threads.
struct library_statistics {
  std::uint64_t calls = 0;
  std::uint64_t violations = 0;
  std::uint64_t bytes_copied = 0;  ///< of buffers, to the library and back
};

struct statistics : library_statistics {
  std::uint64_t nanoseconds_waiting = 0;  ///< for SAFE to be opened or locked; only mprotect has any
};

}  // namespace compart
#endif

#ifdef COMPART_DETAIL_PROTECTS
#include <cstddef>
#include <type_traits>

#include <compart/start/start.hpp>
#include <compart/table/routes.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Of the libraries from `first` up to `last`, while no thread can start or end.
[[gnu::cold]] inline library_statistics sum_counters_alone(std::size_t first, std::size_t last) {
  library_statistics sum;
  const auto add = [&](const counter_table& table) {
    for (const library_counters& each : std::span{table + first, table + last}) {
      sum.calls += each.calls.value();
      sum.violations += each.violations.value();
      sum.bytes_copied += each.bytes_copied.value();
    }
  };
  add(process().threads->of_ended_threads);
  for (const thread_record* thread = process().threads->first; thread != nullptr; thread = thread->next) {
    for (const level* each = &thread->outermost; each != nullptr; each = each->inner.load())
      add(each->counters);
  }
  return sum;
}

[[gnu::cold]] inline library_statistics sum_counters(std::size_t first, std::size_t last) {
  const os::locked lock{process().threads->mutex};
  return sum_counters_alone(first, last);
}

[[gnu::cold]] inline void set_violation_hook(const violation_hook::closure* wanted) {
  start();
  const key_opened open;
  violation_hook::closure* hook = nullptr;
  if (wanted != nullptr) {
    os::module_containing(&compart_module).pin();
    *(hook = make_private<violation_hook::closure>()) = *wanted;
  }
  process().violations->hook.set(hook);
}

}  // namespace compart::detail
#pragma GCC visibility pop

#pragma GCC visibility push(hidden)
namespace compart {

[[nodiscard]] inline statistics stats() {
  detail::start();
  const detail::key_opened open;
  return {detail::sum_counters(0, detail::most_libraries + 1),
          static_cast<std::uint64_t>(detail::process().pages->time_waited())};
}

/// For one library, such as "zlib". All zero if it is not wrapped here.
[[nodiscard]] inline library_statistics stats(std::string_view library) {
  detail::start();
  const detail::key_opened open;
  const detail::os::locked lock{detail::process().libraries->mutex};
  for (const detail::library* each = detail::process().libraries->first; each != nullptr; each = each->next) {
    if (detail::same_name(each->name, library))
      return detail::sum_counters(each->compartment.index, each->compartment.index + 1);
  }
  return {};
}

/// Has `hook(const compart::violation&)` called for each violation, on the thread where it happened, with
/// SAFE open. It takes the place of any earlier hook. It must not throw or jump.
template <class Hook>
  requires std::is_invocable_v<std::decay_t<Hook>&, const violation&>
void on_violation(Hook&& hook) {
  using closure = std::decay_t<Hook>;
  const detail::violation_hook::closure wanted{
      new closure(std::forward<Hook>(hook)),
      [](void* state, const violation& found) noexcept { (*static_cast<closure*>(state))(found); },
      [](void* state) { delete static_cast<closure*>(state); }, 1};
  detail::set_violation_hook(&wanted);
}

inline void on_violation(std::nullptr_t) { detail::set_violation_hook(nullptr); }

/// Whether a violation or an upgrade's deadline has left this handle fit only to be destroyed. It takes a
/// z_stream*, a gzFile and so on.
[[nodiscard]] inline bool is_poisoned(const void* handle) {
  detail::start();
  const detail::key_opened open;
  const detail::handle_record* known = detail::find_handle(detail::address_of(handle));
  if (known != nullptr && known->is_poisoned()) return true;
  const detail::os::locked lock{detail::process().libraries->mutex};
  for (const detail::library* each = detail::process().libraries->first; each != nullptr; each = each->next) {
    const detail::route* found = detail::listed_route(*each, detail::address_of(handle));
    if (found != nullptr && found->made_from == nullptr && found->copy->has_expired()) return true;
  }
  return false;
}

}  // namespace compart
#pragma GCC visibility pop

#elif defined(COMPART_DETAIL_STANDS_IN)
namespace compart {

[[nodiscard]] inline statistics stats() { return {}; }
[[nodiscard]] inline library_statistics stats(std::string_view /*library*/) { return {}; }
template <class Hook>
void on_violation(Hook&& /*hook*/) {}
[[nodiscard]] inline bool is_poisoned(const void* /*handle*/) { return false; }

}  // namespace compart
#endif
