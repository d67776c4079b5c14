#include "policy.hpp"

#include <compart/state/options.hpp>
#include <map>
#include <memory>

#include "wire/filter.hpp"

namespace compart::detail::remote {
namespace {

// These touch only the helper itself.
constexpr const char* harmless =
    "futex, sched_yield, brk, mprotect, madvise, exit, exit_group, restart_syscall, rt_sigaction, "
    "rt_sigprocmask, "
    "rt_sigreturn, sigaltstack, set_robust_list, rseq, getpid, getppid, gettid, getuid, geteuid, getgid, "
    "getegid, "
    "getcpu, sysinfo, time, gettimeofday, clock_gettime, clock_getres, nanosleep, clock_nanosleep";
// For the descriptors that it has been given.
constexpr const char* on_descriptors = "read, readv, pread64, write, writev, pwrite64, lseek, fstat, close";
// The C library tries these, and does without.
constexpr std::pair<const char*, unsigned> optional[] = {
    {"clone3", ENOSYS},   {"ioctl", ENOTTY},  {"prctl", EINVAL},           {"prlimit64", EPERM},
    {"readlink", ENOENT}, {"access", ENOENT}, {"sched_getaffinity", EPERM}};

class filter {
 public:
  explicit filter(const std::string& more_calls) : more_calls_{more_calls} {
    if (context_ == nullptr) refuse("libseccomp cannot start");
    seccomp_attr_set(context_.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    for (std::string_view list = more_calls; !list.empty();)
      add_always(SCMP_ACT_ALLOW, std::string{take_item(list)}, {});
  }

  void add(std::uint32_t action, std::string_view names,
           std::initializer_list<scmp_arg_cmp> conditions = {}) {
    while (!names.empty()) {
      if (const std::string name{take_item(names)}; !list_contains(more_calls_, name))
        add_always(action, name, conditions);
    }
  }

  [[nodiscard]] filter_program compiled() const { return compile_filter(context_.get()); }

 private:
  void add_always(std::uint32_t action, const std::string& name,
                  std::initializer_list<scmp_arg_cmp> conditions) {
    const int number = seccomp_syscall_resolve_name(name.c_str());
    if (number < 0) refuse("{:?} in allows_system_calls is not a system call", name);
    if (seccomp_rule_add_array(context_.get(), action, number, static_cast<unsigned>(conditions.size()),
                               conditions.begin()) != 0)
      refuse("libseccomp refused the rule for {}", name);
  }

  std::unique_ptr<void, void (*)(void*)> context_{seccomp_init(SCMP_ACT_TRAP), seccomp_release};
  const std::string& more_calls_;
};

scmp_arg_cmp masked(unsigned argument, word mask, word value) {
  return {argument, SCMP_CMP_MASKED_EQ, mask, value};
}
scmp_arg_cmp equal(unsigned argument, word value) { return {argument, SCMP_CMP_EQ, value, 0}; }

filter_program make_policy(const std::string& more_calls, bool is_variant) {
  filter rules{more_calls};
  rules.add(SCMP_ACT_ALLOW, harmless);
  // Variants must draw the same numbers, or a hash table's order would differ between them.
  if (!is_variant) rules.add(SCMP_ACT_ALLOW, "getrandom");
  for (const auto& [name, error] : optional) rules.add(SCMP_ACT_ERRNO(error), name);
  // A rule cannot compare one argument twice, so the range is made of powers of two.
  for (word first = wire::descriptors::first_given; first < wire::descriptors::first_relayed; first *= 2) {
    rules.add(SCMP_ACT_ALLOW, on_descriptors, {masked(0, ~(first - 1), first)});
    rules.add(SCMP_ACT_ALLOW, "fcntl", {masked(0, ~(first - 1), first), equal(1, F_GETFL)});
  }
  rules.add(SCMP_ACT_ALLOW, "tgkill", {equal(0, wire::own_process_id), equal(2, wire::interrupt_signal)});
  rules.add(SCMP_ACT_ALLOW, "recvmsg", {equal(0, wire::descriptors::control)});

  const scmp_arg_cmp own_memory{0, SCMP_CMP_GE, wire::first_own_address, 0};
  rules.add(SCMP_ACT_ALLOW, "mmap", {masked(3, MAP_FIXED, 0)});
  rules.add(SCMP_ACT_ALLOW, "mmap, munmap", {own_memory});
  rules.add(SCMP_ACT_ALLOW, "mremap", {own_memory, masked(3, MREMAP_FIXED, 0)});
  rules.add(SCMP_ACT_ALLOW, "clone", {masked(0, CLONE_THREAD | CLONE_NEWUSER, CLONE_THREAD)});
  return rules.compiled();
}

}  // namespace

const filter_program& policy_with(const std::string& more_calls, bool is_variant) {
  static auto& made = *new std::map<std::pair<std::string, bool>, filter_program>;
  const os::locked lock{sole_mutex<lock_rank::policies>()};
  const auto known = made.find({more_calls, is_variant});
  return known != made.end() ? known->second
                             : made[{more_calls, is_variant}] = make_policy(more_calls, is_variant);
}

std::string name_of_system_call(word number) {
  const std::unique_ptr<char, void (*)(void*)> name{
      seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, static_cast<int>(number)), std::free};
  return name != nullptr ? name.get() : fmt::format("number {}", number);
}

}  // namespace compart::detail::remote
