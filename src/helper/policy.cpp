#include "policy.hpp"

#include <linux/landlock.h>

#include <compart/runtime/options.hpp>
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
constexpr std::pair<const char*, unsigned> optional_calls[] = {
    {"clone3", ENOSYS},   {"ioctl", ENOTTY},  {"prctl", EINVAL},           {"prlimit64", EPERM},
    {"readlink", ENOENT}, {"access", ENOENT}, {"sched_getaffinity", EPERM}};

// Landlock's rights, by bit, that a call needs if a wrapper allows it.
constexpr std::uint64_t write_file = 1 << 1, read_file_or_folder = 3 << 2, remove_folder = 1 << 4,
                        remove_file = 1 << 5, make_folder = 1 << 7, make_regular = 1 << 8,
                        make_link = 1 << 12, truncate_file = 1 << 14;
constexpr std::pair<const char*, std::uint64_t> rights_of_calls[] = {
    {"open, openat, openat2, creat", read_file_or_folder | write_file | make_regular | truncate_file},
    {"truncate, ftruncate", truncate_file},
    {"unlink, unlinkat", remove_file},
    {"rmdir, unlinkat", remove_folder},
    {"mkdir, mkdirat", make_folder},
    {"rename, renameat, renameat2", make_regular | remove_file},
    {"link, linkat", make_regular},
    {"symlink, symlinkat", make_link}};

// Allowing these outright would keep the application from serving them.
bool is_served(std::string_view name) {
  return list_contains(on_descriptors, name) || list_contains("fcntl, openat, unlink", name);
}

class rule_list {
 public:
  explicit rule_list(const std::string& more_calls) : more_calls_{more_calls} {
    for (std::string_view list = more_calls; !list.empty();) {
      if (const std::string name{take_item(list)}; !is_served(name)) add_always(SCMP_ACT_ALLOW, name, {});
    }
  }

  void add(std::uint32_t action, std::string_view names,
           std::initializer_list<scmp_arg_cmp> conditions = {}) {
    while (!names.empty()) {
      if (const std::string name{take_item(names)}; is_served(name) || !list_contains(more_calls_, name))
        add_always(action, name, conditions);
    }
  }

  std::vector<helper_policy::rule> made;

 private:
  void add_always(std::uint32_t action, const std::string& name,
                  std::initializer_list<scmp_arg_cmp> conditions) {
    const int number = seccomp_syscall_resolve_name(name.c_str());
    if (number < 0) refuse("{:?} in allows_system_calls is not a system call", name);
    made.push_back({number, action, conditions});
  }

  const std::string& more_calls_;
};

scmp_arg_cmp masked(unsigned argument, word mask, word value) {
  return {argument, SCMP_CMP_MASKED_EQ, mask, value};
}
scmp_arg_cmp equal(unsigned argument, word value) { return {argument, SCMP_CMP_EQ, value, 0}; }

wire::file_rights file_rights_for(const std::string& more_calls) {
  wire::file_rights files{0, list_contains(more_calls, "openat"), list_contains(more_calls, "unlink")};
  for (std::string_view list = more_calls; !list.empty();) {
    const std::string_view name = take_item(list);
    for (const auto& [calls, rights] : rights_of_calls)
      files.landlock |= list_contains(calls, name) ? rights : 0;
  }
  return files;
}

helper_policy make_policy(const std::string& more_calls, bool is_variant) {
  const wire::file_rights files = file_rights_for(more_calls);
  rule_list rules{more_calls};
  rules.add(SCMP_ACT_ALLOW, harmless);
  // Variants must draw the same numbers, or a hash table's order would differ between them.
  if (!is_variant) rules.add(SCMP_ACT_ALLOW, "getrandom");
  for (const auto& [name, error] : optional_calls) rules.add(SCMP_ACT_ERRNO(error), name);
  // A rule cannot compare one argument twice, so the range is made of powers of two.
  for (word first = wire::descriptors::first_given; first < wire::descriptors::first_relayed; first *= 2) {
    rules.add(SCMP_ACT_ALLOW, on_descriptors, {masked(0, ~(first - 1), first)});
    if (list_contains(more_calls, "fcntl")) {
      rules.add(SCMP_ACT_ALLOW, "fcntl", {masked(0, ~(first - 1), first)});
    } else {
      rules.add(SCMP_ACT_ALLOW, "fcntl", {masked(0, ~(first - 1), first), equal(1, F_GETFL)});
    }
  }
  if (files.opens) rules.add(SCMP_ACT_ALLOW, "openat", {equal(5, wire::own_attempt)});
  if (files.unlinks) rules.add(SCMP_ACT_ALLOW, "unlinkat", {equal(2, 0), equal(5, wire::own_attempt)});
  rules.add(SCMP_ACT_ALLOW, "tgkill", {equal(0, wire::own_process_id), equal(2, wire::interrupt_signal)});
  // To hold its own threads still while its code is changed.
  for (const word signal : {word{0}, word{wire::stop_signal}})
    rules.add(SCMP_ACT_ALLOW, "rt_tgsigqueueinfo", {equal(0, wire::own_process_id), equal(2, signal)});
  rules.add(SCMP_ACT_ALLOW, "recvmsg", {equal(0, wire::descriptors::control)});

  const scmp_arg_cmp own_memory{0, SCMP_CMP_GE, wire::first_own_address, 0};
  rules.add(SCMP_ACT_ALLOW, "mmap", {masked(3, MAP_FIXED, 0)});
  rules.add(SCMP_ACT_ALLOW, "mmap, munmap", {own_memory});
  rules.add(SCMP_ACT_ALLOW, "mremap", {own_memory, masked(3, MREMAP_FIXED, 0)});
  rules.add(SCMP_ACT_ALLOW, "clone", {masked(0, CLONE_THREAD | CLONE_NEWUSER, CLONE_THREAD)});
  return {std::move(rules.made), files};
}

}  // namespace

std::vector<sock_filter> helper_policy::compiled() const {
  const os::locked lock{sole_mutex<lock_rank::policies>()};
  if (!filter.empty()) return filter;
  if ((files.landlock & write_file) != 0 &&
      syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION) < 1) {
    os::say(
        "a wrapper lets its library open files, and without Landlock a helper may then open the "
        "application's "
        "memory in /proc. Allow Landlock's calls, or describe the files as path parameters.");
  }
  const std::unique_ptr<void, void (*)(void*)> context{seccomp_init(SCMP_ACT_TRAP), seccomp_release};
  if (context == nullptr) refuse("libseccomp cannot start");
  seccomp_attr_set(context.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
  for (const rule& each : rules) {
    if (seccomp_rule_add_array(context.get(), each.action, each.system_call,
                               static_cast<unsigned>(each.conditions.size()), each.conditions.data()) != 0)
      refuse("libseccomp refused the rule for {}", name_of_system_call(static_cast<word>(each.system_call)));
  }
  return filter = compile_filter(context.get());
}

std::uint32_t helper_policy::action_for(word system_call, const word* arguments) const {
  const auto holds = [&](const scmp_arg_cmp& each) {
    const word value = arguments[each.arg];
    return each.op == SCMP_CMP_MASKED_EQ ? (value & each.datum_a) == each.datum_b
           : each.op == SCMP_CMP_GE      ? value >= each.datum_a
                                         : value == each.datum_a;
  };
  const auto found = std::ranges::find_if(rules, [&](const rule& each) {
    return static_cast<word>(each.system_call) == system_call && std::ranges::all_of(each.conditions, holds);
  });
  return found != rules.end() ? found->action : SCMP_ACT_TRAP;
}

const helper_policy& policy_with(std::string_view more_calls, bool is_variant) {
  static auto& made = *new std::map<std::pair<std::string, bool>, helper_policy>;
  const os::locked lock{sole_mutex<lock_rank::policies>()};
  const std::pair key{std::string{more_calls}, is_variant};
  const auto known = made.find(key);
  return known != made.end() ? known->second : made[key] = make_policy(key.first, is_variant);
}

std::string name_of_system_call(word number) {
  const std::unique_ptr<char, void (*)(void*)> name{
      seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, static_cast<int>(number)), std::free};
  return name != nullptr ? name.get() : fmt::format("number {}", number);
}

}  // namespace compart::detail::remote
