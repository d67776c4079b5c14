#pragma once

#include "safe_point.hpp"
#include "wire/code_edits.hpp"

// Changes the code of the process that calls it: the application, or a helper.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constexpr int runnable = PROT_READ | PROT_EXEC;

// With no thread in that code. All of the edits are made, or none.
inline wire::edit_result write_edits(const wire::edit_order& order) {
  wire::edit_result result{};
  // Still executable, since this thread may be running on these pages.
  std::size_t opened = 0;
  while (opened < order.pages.size() && os::protect(order.pages[opened], runnable | PROT_WRITE)) ++opened;
  if (opened != order.pages.size()) result.error = errno;
  for (std::size_t done = 0; result.error == 0 && done < order.edits.size(); ++done) {
    const wire::code_edit& each = order.edits[done];
    if (std::memcmp(bytes_at(each.address), each.before, each.size) != 0) {
      result.unexpected = each.address;
      while (done-- != 0)
        std::memcpy(bytes_at(order.edits[done].address), order.edits[done].before, order.edits[done].size);
      break;
    }
    std::memcpy(bytes_at(each.address), each.after, each.size);
  }
  for (const address_range each : order.pages.first(opened)) {
    if (!os::protect(each, runnable)) std::abort();
  }
  return result;
}

template <class Threads>
wire::edit_result stop_and_write_edits(const wire::edit_order& order) {
  // The first write to a page of code copies it, which the other threads need not wait for.
  for (const address_range each : order.pages) {
    if (!os::protect(each, runnable | PROT_WRITE)) continue;
    for (word page = each.begin; page < each.end(); page += arch::page_size)
      __atomic_fetch_or(reinterpret_cast<volatile char*>(page), 0, __ATOMIC_RELAXED);
    if (!os::protect(each, runnable)) std::abort();
  }
  all_threads_stopped<Threads> stopped{order.unsafe};
  wire::edit_result result =
      stopped.obstacle() == 0 ? write_edits(order) : wire::edit_result{.obstacle = stopped.obstacle()};
  result.stopped_for = stopped.release_all();
  return result;
}

// Where that much is free, within reach of all of the module. Zero if there is no such place.
inline word find_room_near(address_range module, std::size_t size) {
  // Half of what a displacement holds, so that each of two such places can reach the other.
  constexpr word reach = word{1} << 30, lowest = 1 << 20;
  const word first = round_up(std::max(module.end(), reach + lowest) - reach, arch::page_size),
             last = module.begin + reach - size;
  const auto try_at = [&](word wanted) {
    void* got = mmap(bytes_at(wanted), size, PROT_NONE, os::private_pages, -1, 0);
    if (got == MAP_FAILED) return word{0};
    munmap(got, size);
    return address_of(got) >= first && address_of(got) <= last ? address_of(got) : 0;
  };
  if (module.size + size > reach) return 0;
  // Below it first, since a program's heap grows above it.
  const word step = round_up(size, 1 << 20);
  word found = try_at(0);
  for (word place = round_down(module.begin, arch::page_size); found == 0 && place >= first + step;)
    found = try_at(place -= step);
  for (word place = round_down(last, arch::page_size); found == 0 && place > module.end();
       place -= std::min(step, place))
    found = try_at(place);
  return found;
}

// False if the place is not free.
inline bool map_code(word place, std::string_view code) {
  void* got = mmap(bytes_at(place), code.size(), os::read_write, os::private_pages, -1, 0);
  if (got == MAP_FAILED) return false;
  std::memcpy(got, code.data(), code.size());
  if (address_of(got) == place && mprotect(got, code.size(), PROT_READ | PROT_EXEC) == 0) return true;
  const os::errno_keeper keeper;
  munmap(got, code.size());
  return false;
}

}  // namespace compart::detail
#pragma GCC visibility pop
