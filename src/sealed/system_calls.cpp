// A compartment's system calls. Those that make a process of it are emulated. The helpers' policy decides on
// the rest: it is made here, or refused, or goes to the application.

#include <asm/prctl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "guest_thread.hpp"

namespace compart::detail::remote::sealed {
namespace {

enum class first_argument : std::uint8_t { other, descriptor, folder };

// Those that act on nothing of the process's but what they name, since the process is the application too.
std::optional<first_argument> form_of_harmless(word number) {
  // clang-format off
  switch (number) {
    case SYS_sched_yield: case SYS_sched_getaffinity: case SYS_getcpu: case SYS_getpid: case SYS_getppid:
    case SYS_getuid: case SYS_geteuid: case SYS_getgid: case SYS_getegid: case SYS_sysinfo: case SYS_uname:
    case SYS_time: case SYS_gettimeofday: case SYS_clock_gettime: case SYS_clock_getres: case SYS_nanosleep:
    case SYS_clock_nanosleep: case SYS_getrandom: case SYS_getrusage: case SYS_times:
    case SYS_getcwd: case SYS_stat: case SYS_lstat: case SYS_statfs: case SYS_access: case SYS_readlink:
    case SYS_mkdir: case SYS_rmdir: case SYS_rename: case SYS_link: case SYS_symlink: case SYS_truncate:
    case SYS_chmod:
      return first_argument::other;
    case SYS_read: case SYS_readv: case SYS_pread64: case SYS_preadv: case SYS_write: case SYS_writev:
    case SYS_pwrite64: case SYS_pwritev: case SYS_lseek: case SYS_fstat: case SYS_fstatfs: case SYS_fcntl:
    case SYS_fsync: case SYS_fdatasync: case SYS_ftruncate: case SYS_fallocate: case SYS_fadvise64:
    case SYS_fchmod: case SYS_fchown: case SYS_flock: case SYS_getdents64: case SYS_close:
      return first_argument::descriptor;
    case SYS_openat: case SYS_newfstatat: case SYS_statx: case SYS_faccessat: case SYS_faccessat2:
    case SYS_readlinkat: case SYS_mkdirat: case SYS_unlinkat:
      return first_argument::folder;
    default: return std::nullopt;
  }
  // clang-format on
}

bool is_harmless_control(int command) {
  constexpr int harmless[] = {F_GETFD,  F_GETFL,     F_GETLK,     F_SETLK,
                              F_SETLKW, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW};
  return std::ranges::find(harmless, command) != std::end(harmless);
}

// No signal reaches a compartment, so it may believe that it has the default for each.
long give_zeros(const address_space& memory, word place, std::size_t size) {
  constexpr word zeros[4] = {};
  return place == 0 || memory.try_write(place, zeros, size) ? 0 : -EFAULT;
}

}  // namespace

guest_thread::verdict guest_thread::judge(const task& work, system_call& call) {
  word* const given = call.arguments;
  // glibc's fstat, in a form that the policy cannot tell from looking up a path.
  if (call.number == SYS_newfstatat && (given[3] & AT_EMPTY_PATH) != 0)
    call = {SYS_fstat, {given[0], given[2]}};
  if (const std::optional<verdict> emulated = emulate(work, call)) return *emulated;
  const std::uint32_t action = place_->policy.action_for(call.number, given);
  if (action == SCMP_ACT_TRAP) return outcome::asked;
  return action == SCMP_ACT_ALLOW ? perform(work, call) : -static_cast<long>(action & 0xFFFF);
}

std::optional<guest_thread::verdict> guest_thread::emulate(const task& work, const system_call& call) {
  address_space& memory = place_->memory;
  const word* given = call.arguments;
  const word a = given[0], b = given[1], c = given[2], d = given[3], e = given[4], f = given[5];
  const auto number = [](word value) { return static_cast<int>(value); };
  switch (call.number) {
    case SYS_mmap:
      if ((d & MAP_ANONYMOUS) == 0 && !place_->descriptors.has(e)) return -EBADF;
      return memory.map(a, b, number(c), number(d), number(e), static_cast<off_t>(f));
    case SYS_munmap: return memory.unmap(a, b);
    case SYS_mremap: return memory.remap(a, b, c, number(d));
    case SYS_mprotect: return memory.protect(a, b, number(c));
    case SYS_madvise: return memory.advise(a, b, number(c));
    case SYS_brk: return static_cast<long>(memory.set_break(a));

    case SYS_arch_prctl:
      if (a != ARCH_SET_FS || place_->serve != 0 || !memory.holds({b, sizeof(word)})) return -EINVAL;
      pointer_ = b;
      return 0;
    case SYS_set_tid_address:
    case SYS_gettid: return id_;
    case SYS_set_robust_list: return robust_list_ = a, 0;
    case SYS_rseq: return -ENOSYS;
    case SYS_futex: return use_futex(work, call);
    case SYS_clone:
      if ((a & CLONE_THREAD) != 0) return clone(work, call);
      return may_fork ? std::optional{verdict{outcome::forking}} : std::nullopt;
    case SYS_exit: return exit_thread();
    case SYS_exit_group:
      if (may_exit) return outcome::exited;
      throw breach{violation_kind::crash, fmt::format("it exited with status {}", a & 0xFF)};
    case SYS_prlimit64: return a == 0 && c == 0 ? ask_kernel(work, call) : -EPERM;

    case SYS_rt_sigaction: return give_zeros(memory, c, 4 * sizeof(word));
    case SYS_rt_sigprocmask: return give_zeros(memory, c, sizeof(word));
    case SYS_sigaltstack: return give_zeros(memory, b, sizeof(stack_t));
    case SYS_tgkill: {
      if (number(b) != id_ || c != SIGABRT) return outcome::asked;
      system_call_frame frame{};
      memory.read(&frame, work.question, sizeof frame);
      place_->lifetime->is_retired = true;
      throw with_backtrace(breach_by_signal(SIGABRT), registers_in(frame, work.question));
    }
    default: return std::nullopt;
  }
}

long guest_thread::perform(const task& work, const system_call& call) {
  const word a = call.arguments[0], b = call.arguments[1], c = call.arguments[2], d = call.arguments[3];
  if (call.number == SYS_open) return open_file(work, {SYS_openat, {static_cast<word>(AT_FDCWD), a, b, c}});
  const std::optional<first_argument> first = form_of_harmless(call.number);
  const auto command = static_cast<int>(b);
  if (call.number == SYS_fcntl && command == F_SETFD) return place_->descriptors.has(a) ? 0 : -EBADF;
  if (!first || (call.number == SYS_fcntl && !is_harmless_control(command))) {
    throw breach{violation_kind::system_call,
                 fmt::format("forbidden system call {}, which only a helper process can be allowed",
                             name_of_system_call(call.number))};
  }
  const bool names_descriptor = first == first_argument::descriptor ||
                                (first == first_argument::folder && static_cast<int>(a) != AT_FDCWD);
  if (call.number == SYS_close) return place_->descriptors.close(a);
  if (names_descriptor && !place_->descriptors.has(a)) return -EBADF;
  if (call.number == SYS_openat) return open_file(work, call);
  if (call.number == SYS_fcntl && (command == F_SETLK || command == F_SETLKW))
    place_->has_locked_files = true;

  // As the C library's, so that the thread can be cancelled where it would have been.
  if ((call.number == SYS_read || call.number == SYS_write) && work.allows_handlers &&
      place_->memory.holds({b, c})) {
    const handlers_allowed while_blocked;
    const auto file = static_cast<int>(a);
    const long done = call.number == SYS_read ? ::read(file, bytes_at(b), c) : ::write(file, bytes_at(b), c);
    return done >= 0 ? done : -errno;
  }
  if (call.number == SYS_clock_nanosleep && work.allows_handlers &&
      place_->memory.holds({c, sizeof(timespec)}) &&
      (d == 0 || place_->memory.holds({d, sizeof(timespec)}))) {
    const handlers_allowed while_blocked;
    return -clock_nanosleep(static_cast<clockid_t>(a), command, reinterpret_cast<timespec*>(c),
                            reinterpret_cast<timespec*>(d));
  }
  return ask_kernel(work, call);
}

// With the compartment's rights, so that the kernel follows no pointer out of it.
long guest_thread::ask_kernel(const task& work, const system_call& call) {
  wire::message request{
      wire::verb::call, sizeof call / sizeof(word), 0, reinterpret_cast<word>(compart_sealed_kernel), 0, {}};
  *std::ranges::copy(call.arguments, request.values).out = call.number;
  const task made = begin_call({scratch_.begin, kernel_room}, request);
  const stop stopped = enter(made.stack_pointer, made.code, work.allows_handlers);
  if (stopped.reason != stop_reason::returned) throw breach_by_signal(own_crossing->fault.signal);
  return static_cast<long>(stopped.registers.integers[0]);
}

// For a wrapper that lets its library open files. /proc has the application's memory.
long guest_thread::open_file(const task& work, system_call call) {
  call.arguments[2] |= O_CLOEXEC | O_NOCTTY;
  const long result = ask_kernel(work, call);
  if (result < 0) return result;
  owned_descriptor opened{static_cast<int>(result)};
  if (struct statfs system{}; fstatfs(opened.get(), &system) != 0 || system.f_type == PROC_SUPER_MAGIC)
    return -EACCES;
  return place_->descriptors.adopt(std::move(opened), 0);
}

long guest_thread::make_own_attempt(const task& work, word folder) {
  system_call call{};
  place_->memory.read(&call, work.question, sizeof call);
  if (!place_->policy.files.allow(call.number)) return -EPERM;
  if (call.number == SYS_unlink) call = {SYS_unlinkat, {static_cast<word>(AT_FDCWD), call.arguments[0]}};
  if (folder != 0) call.arguments[0] = folder;
  const long result = perform(work, call);
  if (folder != 0) place_->descriptors.close(folder);
  return result;
}

}  // namespace compart::detail::remote::sealed
