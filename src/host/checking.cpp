// Under compart check: the rights that the library has to each copy.

#include <linux/seccomp.h>
#include <sys/mman.h>

#include <compart/os/memory.hpp>
#include <span>

#include "host.hpp"
#include "x86_64/updates.hpp"

namespace compart::detail::host {
namespace {

// An output that is closed until the library first touches it, which shows whether that is to read it. It
// stays listed afterwards, for a thread that faulted at the same time.
struct watched_output {
  std::atomic<word> start, size;
  std::atomic<bool> is_written;

  [[nodiscard]] address_range pages() const { return {start, size}; }
  void open() {
    is_written = true;
    os::protect(pages(), os::read_write);
  }
};
watched_output watched[256];

bool watch(address_range pages) {
  for (watched_output& each : watched) {
    if (word none = 0; !each.start.compare_exchange_strong(none, pages.begin)) continue;
    each.is_written = false;
    each.size = pages.size;
    return true;
  }
  return false;
}

void forget_watch(address_range pages) {
  for (watched_output& each : watched) {
    if (each.size == 0 || !pages.contains(each.start)) continue;
    each.size = 0;
    each.start = 0;
  }
}

// The kernel answers EFAULT where the library itself would have faulted. So these calls come to us first.
struct call_with_buffer {
  std::uint32_t number;
  std::uint8_t buffer;
  bool only_reads = false;
  bool is_indirect = false;  // the buffer lists others
};
constexpr call_with_buffer calls_with_buffers[] = {
    {SYS_read, 1},        {SYS_pread64, 1},        {SYS_readv, 1, false, true},
    {SYS_write, 1, true}, {SYS_pwrite64, 1, true}, {SYS_fstat, 1},
    {SYS_getrandom, 0},   {SYS_clock_gettime, 1},  {SYS_gettimeofday, 0},
    {SYS_time, 0},        {SYS_sysinfo, 0}};

// As the last argument, it lets such a call through this filter. The policy judges it all the same.
constexpr std::uint32_t second_attempt = 0xC4EC'4ED0;
constexpr int trapped_for_check = 1;

void touch(word address, bool only_reads) {
  auto* byte = reinterpret_cast<volatile char*>(address);
  if (only_reads) {
    (void)+*byte;
  } else {
    *byte = 0;
  }
}

}  // namespace

word set_page_rights(const wire::page_order* orders, std::size_t count) {
  using enum wire::page_rights;
  for (const wire::page_order& each : std::span{orders, count}) {
    const address_range pages{each.start, each.size};
    if (each.rights == closed) forget_watch(pages);
    // A watched output is closed already.
    if (each.rights == write_first && watch(pages)) continue;
    if (!os::protect(pages, each.rights == closed ? PROT_NONE
                            : each.rights == read ? PROT_READ
                                                  : os::read_write))
      return 1;
  }
  return 0;
}

void stop_watching(word start, std::size_t size) {
  for (watched_output& each : watched) {
    if (each.size != 0 && !each.is_written && each.pages().overlaps({start, size})) each.open();
  }
}

bool admit_first_write(word address, const arch::signal_context& context) {
  const arch::memory_access access = context.faulting_access();
  for (watched_output& each : watched) {
    if (!each.pages().contains(address) || access == arch::memory_access::execute) continue;
    if (!each.is_written && (access == arch::memory_access::read ||
                             updates_in_place(reinterpret_cast<const std::uint8_t*>(context.instruction()))))
      return false;
    const int kept_error = errno;
    each.open();
    errno = kept_error;
    return true;
  }
  return false;
}

bool trap_calls_with_copies() {
  const auto load = [](std::size_t offset) {
    return sock_filter BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<std::uint32_t>(offset));
  };
  const auto argument = [](std::size_t index) { return offsetof(seccomp_data, args) + index * sizeof(word); };
  constexpr sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                        trap = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP | trapped_for_check);
  constexpr std::uint32_t arena = wire::arena_in_helper >> 32,
                          arena_mask = ~std::uint32_t{(wire::largest_region >> 32) - 1};
  sock_filter code[5 + 6 * std::size(calls_with_buffers)] = {
      load(argument(5)), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, second_attempt, 0, 1), allow,
      load(offsetof(seccomp_data, nr))};
  sock_filter* next = code + 4;
  for (const call_with_buffer& each : calls_with_buffers) {
    *next++ = BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, each.number, 0, 5);
    *next++ = load(argument(each.buffer) + sizeof(std::uint32_t));
    *next++ = BPF_STMT(BPF_ALU | BPF_AND | BPF_K, arena_mask);
    *next++ = BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, arena, 0, 1);
    *next++ = trap;
    *next++ = each.is_indirect ? trap : allow;
  }
  *next = allow;
  const sock_fprog program{std::size(code), code};
  return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0;
}

bool make_call_with_copy(const siginfo_t& info, const arch::signal_context& context) {
  const auto* call = std::ranges::find(calls_with_buffers, static_cast<std::uint32_t>(info.si_syscall),
                                       &call_with_buffer::number);
  if (info.si_errno != trapped_for_check || call == std::end(calls_with_buffers)) return false;
  const auto argument = [&](std::size_t index) { return context.system_call_argument(index); };
  const word buffer = argument(call->buffer);
  if (!call->only_reads) call->is_indirect ? stop_watching(0, SIZE_MAX) : stop_watching(buffer, 1);
  const long result = syscall(call->number, argument(0), argument(1), argument(2), argument(3), argument(4),
                              word{second_attempt});
  context.set_system_call_result(static_cast<word>(result >= 0 ? result : -errno));
  if (result < 0 && errno == EFAULT && !call->is_indirect) {
    touch(buffer, call->only_reads);
    // The start is sound, so the end of its copy came too soon.
    for (word page = round_up(buffer + 1, arch::page_size);; page += arch::page_size) touch(page, true);
  }
  return true;
}

void unblock_faults() {
  sigset_t faults;
  sigemptyset(&faults);
  for (const int signal : {SIGSEGV, SIGSYS}) sigaddset(&faults, signal);
  pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
}

}  // namespace compart::detail::host
