#include "threads.hpp"

#include <compart/lock/seal_test.hpp>

namespace compart::detail::remote::sealed {

crossing_table compart_sealed_table{};

namespace {

pthread_key_t end_of_thread;

void release_record(void* /*unused*/) {
  end_guests_of_this_thread();
  crossing_thread* own = std::exchange(own_crossing, nullptr);
  own->guest_pointer = 0;
  own->armed_in = -1;
  std::ranges::fill(own->recent, recent_line{});
  __atomic_store_n(&own->own_pointer, 0, __ATOMIC_RELEASE);
}

// A page of them at a time, since a signal handler may not use malloc.
void add_records() {
  const address_range page = os::map_guarded(arch::page_size);
  for (word place = page.begin; place + sizeof(crossing_thread) <= page.end();
       place += sizeof(crossing_thread)) {
    auto* added = new (bytes_at(place)) crossing_thread{{}, -1};
    while (!compart_sealed_table.first.compare_exchange_weak(added->next, added)) {
    }
  }
}

crossing_thread& take_record() {
  for (;; add_records()) {
    for (crossing_record* each = compart_sealed_table.first; each != nullptr; each = each->next) {
      if (word none = 0;
          __atomic_compare_exchange_n(&each->own_pointer, &none, address_of(arch::thread_pointer()), false,
                                      __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        return static_cast<crossing_thread&>(*each);
    }
  }
}

// By address, with no selector: the kernel reads that with the thread's rights, and no key is open both to a
// library and to every signal handler. Before Linux 6.17 the range names what is not trapped, and so whatever
// lies below the window is trapped too.
bool trap_system_calls_in_window() {
  constexpr int outside_range = 1, inside_range = 2;
  const word begin = compart_sealed_table.window, end = begin + compart_sealed_table.window_size;
  return syscall(SYS_prctl, set_system_call_dispatch, inside_range, begin, end - begin, 0L) == 0 ||
         syscall(SYS_prctl, set_system_call_dispatch, outside_range, end, ~end, 0L) == 0;
}

}  // namespace

void prepare_threads(address_range window) {
  if (const int error = pthread_key_create(&end_of_thread, release_record); error != 0)
    refuse("pthread_key_create failed ({})", os::error_name(error));
  compart_sealed_table.window = window.begin;
  compart_sealed_table.window_size = window.size;
  compart_sealed_table.vector_width = vector_width();
  const address_range page = os::map_guarded(sizeof *armed_process);
  os::advise(page, MADV_WIPEONFORK);
  armed_process = new (page.data()) std::atomic<pid_t>{0};
}

void forget_other_crossings() {
  for (crossing_record* each = compart_sealed_table.first; each != nullptr; each = each->next) {
    static_cast<crossing_thread*>(each)->armed_in = -1;
    // It may be in the middle of a change.
    for (recent_line& known : static_cast<crossing_thread*>(each)->recent) new (&known) recent_line;
    if (each != own_crossing) each->guest_pointer = each->own_pointer = 0;
  }
}

crossing_thread& arm_this_thread() {
  const os::errno_keeper keeper;
  const handlers_postponed whole;
  // Its alternate stack takes the signals of a library whose own stack is full.
  innermost_level();
  if (own_crossing == nullptr) {
    own_crossing = &take_record();
    pthread_setspecific(end_of_thread, own_crossing);
  }
  if (this_thread().dispatch == system_call_dispatch::applications)
    throw unsupported{
        "this thread uses Syscall User Dispatch itself. Call from another, or use the process back end"};
  if (!os::leave_restartable_sequences()) {
    throw unsupported{
        "this thread has registered restartable sequences of its own, as tcmalloc may, and the kernel could "
        "not "
        "write to them. Use the process back end"};
  }
  if (!trap_system_calls_in_window())
    throw unsupported{fmt::format("the kernel refuses to trap this thread's system calls: {}", last_error())};
  this_thread().dispatch = system_call_dispatch::sealed;
  unblock_faults();
  *armed_process = own_crossing->armed_in = getpid();
  return *own_crossing;
}

}  // namespace compart::detail::remote::sealed
