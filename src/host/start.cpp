// A helper confines itself, and then serves.

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/shm.h>

#include <compart/arch/x86_64/callback_stubs.hpp>
#include <compart/os/limits.hpp>
#include <compart/os/memory.hpp>
#include <csignal>
#include <cstdio>
#include <span>

#include "host.hpp"

namespace compart::detail::host {
namespace {

namespace descriptors = wire::descriptors;

int arena_segment = -1;  // if the arena is not a file

void require(bool worked, const char* what) {
  if (!worked) give_up(what, errno);
}

// PR_SET_PDEATHSIG would follow the thread that started us, not the process. This has the kernel kill us
// when the last writer of the pipe goes, and the policy keeps the library from undoing it.
void end_with_parent() {
  if (getpid() == 1) {
    give_up(
        "it would be the first process of the program's new PID namespace. Have the program fork first, as "
        "unshare --fork does");
  }
  require(fcntl(descriptors::lifeline, F_SETOWN, getpid()) == 0 &&
              fcntl(descriptors::lifeline, F_SETSIG, SIGKILL) == 0 &&
              fcntl(descriptors::lifeline, F_SETFL, O_ASYNC) == 0,
          "it cannot arrange to end with its parent");
  if (pollfd line{descriptors::lifeline, POLLIN, 0}; poll(&line, 1, 0) != 0) _exit(EXIT_FAILURE);
}

void map_at(word address, std::size_t size, int protection, int descriptor) {
  void* place = reinterpret_cast<void*>(address);
  const bool is_segment = descriptor == descriptors::arena && arena_segment >= 0;
  require(is_segment ? shmat(arena_segment, place, 0) == place && mprotect(place, size, protection) == 0
                     : mmap(place, size, protection, MAP_SHARED | MAP_FIXED_NOREPLACE | MAP_NORESERVE,
                            descriptor, 0) == place,
          "it cannot map the shared memory");
  madvise(place, size, MADV_DONTDUMP);
  close(descriptor);
}

// Null on failure.
wire::header* map_header() {
  void* start =
      mmap(nullptr, sizeof(wire::header), PROT_READ | PROT_WRITE, MAP_SHARED, descriptors::arena, 0);
  if (start != MAP_FAILED) return static_cast<wire::header*>(start);
  shmid_ds facts{};
  if (read(descriptors::arena, &arena_segment, sizeof arena_segment) != sizeof arena_segment ||
      shmctl(arena_segment, IPC_STAT, &facts) != 0)
    return nullptr;
  start = shmat(arena_segment, nullptr, 0);
  if (start == MAP_FAILED) return nullptr;
  const std::size_t kept = round_up(sizeof(wire::header), arch::page_size);
  munmap(static_cast<std::byte*>(start) + kept, facts.shm_segsz - kept);
  return static_cast<wire::header*>(start);
}

// With a huge limit on the stack, or the old layout, the kernel puts libraries among the fixed addresses of
// wire.hpp. It decides that at exec.
[[gnu::constructor]] void insist_on_usual_layout(int /*count*/, char** words, char** variables) {
  constexpr rlim_t usual_stack = 8 << 20;
  rlimit stack = os::limit_on(RLIMIT_STACK);
  if (address_of(&errno) >= wire::first_own_address) return;
  const auto persona = static_cast<unsigned>(std::max(personality(0xFFFF'FFFF), 0));
  if (stack.rlim_cur <= usual_stack && (persona & ADDR_COMPAT_LAYOUT) == 0) return;
  stack.rlim_cur = std::min(stack.rlim_cur, usual_stack);
  if (setrlimit(RLIMIT_STACK, &stack) == 0 &&
      ((persona & ADDR_COMPAT_LAYOUT) == 0 || personality(persona & ~unsigned{ADDR_COMPAT_LAYOUT}) >= 0))
    execve(reinterpret_cast<const char*>(getauxval(AT_EXECFN)), words, variables);
}

std::pair<word, word> mapped_bytes() {
  char text[256] = {};
  const int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  require(read(file, text, sizeof text - 1) > 0, "it cannot read /proc/self/statm");
  close(file);
  word pages[6] = {};
  char* rest = text;
  for (word& each : pages) each = std::strtoul(rest, &rest, 10);
  return {pages[0] * arch::page_size, pages[5] * arch::page_size};
}

void map_shared_memory() {
  map_at(shared->arena_address(), shared->arena_size, PROT_NONE, descriptors::arena);
  if (shared->zero_copy_size == 0) {
    close(descriptors::zero_copy);
    return;
  }
  map_at(shared->is_variant ? wire::profile_in_variant : wire::zero_copy_in_helper, shared->zero_copy_size,
         PROT_READ | PROT_WRITE, descriptors::zero_copy);
  if (shared->is_variant) profile = reinterpret_cast<wire::profile*>(wire::profile_in_variant);
}

void limit_resources() {
  const auto set = [](auto resource, rlim_t most) {
    rlimit present = os::limit_on(resource);
    present.rlim_cur = present.rlim_max = std::min(most, present.rlim_max);
    require(setrlimit(resource, &present) == 0, "setrlimit failed");
  };
  set(RLIMIT_CORE, 0);
  set(RLIMIT_NOFILE, descriptors::first_relayed);
  if (shared->is_variant) {
    // A sanitizer has reserved terabytes by now, and allocates within them.
    const auto [whole, writable] = mapped_bytes();
    set(RLIMIT_AS, whole + shared->memory_limit);
    set(RLIMIT_DATA, writable + shared->memory_limit);
  } else {
    set(RLIMIT_AS, shared->arena_size + shared->zero_copy_size + shared->memory_limit);
  }
  // A stream's memory would otherwise go back to the kernel at each end, and be faulted in again.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  // Each of malloc's arenas reserves 64 MiB of that.
  mallopt(M_ARENA_MAX, static_cast<int>(std::min<word>(1 + (shared->memory_limit >> 29), 16)));
}

// A second lock behind the policy, on kernels that have it: no file can be opened unless the wrapper allows
// that, and no other process's memory in any case.
void deny_files() {
  const long version = syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
  if (version < 1) return;
  constexpr int rights_in_version[] = {13, 14, 15, 15, 16};
  const std::uint64_t handled =
      (std::uint64_t{1} << rights_in_version[std::min<long>(version, std::size(rights_in_version)) - 1]) - 1;
  const std::uint64_t denied = handled & ~shared->files.landlock;
  const long rules = syscall(SYS_landlock_create_ruleset, &denied, sizeof denied, 0);
  require(rules >= 0 && syscall(SYS_landlock_restrict_self, rules, 0) == 0, "Landlock failed");
  close(static_cast<int>(rules));
}

void confine() {
  __user_cap_header_struct self{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
  require(syscall(SYS_capset, &self, none) == 0, "capset failed");
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "prctl failed");
  deny_files();
  if (shared->is_checked) require(trap_calls_with_copies(), "seccomp failed");
  for (sock_filter& each : std::span{shared->policy, shared->policy_size}) {
    if (each.k == wire::own_process_id) each.k = static_cast<std::uint32_t>(getpid());
  }
  const sock_fprog program{shared->policy_size, shared->policy};
  require(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0, "seccomp failed");
}

[[noreturn]] void run() {
  set_library_running(false);
  // The application's soft limit is for its own mappings, and ours is set below.
  const rlim_t most_space = os::limit_on(RLIMIT_AS).rlim_max;
  const rlimit all_space{most_space, most_space};
  setrlimit(RLIMIT_AS, &all_space);
  // The header alone at first, so that what fails later can be told.
  shared = map_header();
  if (shared == nullptr || shared->wire_version != wire::version) {
    (void)std::fputs(
        "compart-host is started by the process back end of the same release of compart, not by hand.\n",
        stderr);
    _exit(2);
  }
  worker manager{shared->channels[0]};
  worker::current = &manager;
  end_with_parent();
  map_shared_memory();
  connect_sanitizer();
  limit_resources();
  handle_signals();
  (void)std::setvbuf(stdout, nullptr, _IONBF, 0);
  confine();
  shared->channels[0].to_application.post({wire::verb::returned, 2, 0, 0, 0, {arch::callback_stub(0)}});
  manager.serve();
  give_up("its main thread was asked to end");
}

}  // namespace
}  // namespace compart::detail::host

// The runtime programs in users' variant folders call this, so it never changes.
extern "C" [[gnu::visibility("default")]] int compart_host_main() { compart::detail::host::run(); }
