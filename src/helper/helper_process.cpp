#include "helper_process.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <compart/runtime/helpers.hpp>
#include <compart/runtime/process.hpp>
#include <csignal>
#include <filesystem>
#include <set>

#include "conversation.hpp"
#include "sanitizers.hpp"

namespace compart::detail::remote {
namespace {

struct running_helpers {
  ordered_mutex mutex{lock_rank::helpers};
  std::set<helper_process*> all;
  std::atomic<region*> zero_copy = nullptr;
};

// Never destroyed, since calls may come from destructors at exit.
running_helpers& running() {
  static auto& helpers = *new running_helpers;
  return helpers;
}

template <void (region::*Step)()>
void with_zero_copy_region() {
  if (region* made = running().zero_copy) (made->*Step)();
}

// Whole, so that the program may change its folder.
const std::string& host_path() {
  static const auto& path = *new std::string{std::filesystem::absolute(helper_path("compart-host").c_str())};
  return path;
}

const os::file_identity& first_root() {
  static const os::file_identity root = os::identity_of("/");
  return root;
}

// Sizes are rounded up and blocks keep theirs, so this is more than there is memory. A helper maps all of it,
// and has only the hard limit on address space.
std::size_t room_in_helper(std::size_t largest, std::size_t share_of_limit) {
  return round_down(std::min<std::size_t>({4 * os::memory_of_machine(), largest,
                                           os::limit_on(RLIMIT_AS).rlim_max / share_of_limit}),
                    arch::page_size);
}

bool has_other_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) > 1;
}

// Such a library would find only one, while its thread is kept there. A sanitizer has a rule of its own.
bool may_count_cores(const helper_policy& policy, bool has_sanitizer) {
  return std::ranges::count_if(policy.rules, [](const helper_policy::rule& each) {
           return each.system_call == SYS_sched_getaffinity && each.action == SCMP_ACT_ALLOW;
         }) > (has_sanitizer ? 1 : 0);
}

// Without WNOWAIT this reaps it. The application may have done that already, and then nothing is known.
siginfo_t status_of(const kept_descriptor& process, int options) {
  constexpr auto by_descriptor = static_cast<idtype_t>(3);  // P_PIDFD, which older headers lack
  siginfo_t status{};
  while (syscall(SYS_waitid, by_descriptor, process.get(), &status, WEXITED | options, nullptr) != 0 &&
         errno == EINTR) {
  }
  return status;
}

}  // namespace

region& zero_copy_region() {
  if (region* made = running().zero_copy) return *made;
  const os::locked lock{running().mutex};
  if (running().zero_copy == nullptr) {
    running().zero_copy = new region{"compart-zero-copy", 0, room_in_helper(wire::largest_region, 8),
                                     shared_memory::without_file::private_pages};
  }
  return *running().zero_copy;
}

bool is_zero_copy(const void* block) {
  const region* made = running().zero_copy;
  return made != nullptr && made->memory.mapped().contains(block);
}

helper_process::helper_process(const char* library_name, const helper_policy& policy,
                               const part_in_lockstep& part)
    : helper{library_name, policy, part},
      arena{"compart-arena", std::max(sizeof(wire::header), part.mirrored),
            room_in_helper(is_variant() ? wire::largest_variant_region : wire::largest_region, 3),
            shared_memory::without_file::segment},
      shared{*reinterpret_cast<wire::header*>(arena.reach(0, sizeof(wire::header)))} {
  arena_address = is_variant() ? wire::arena_in_variant : wire::arena_in_helper;
  const owned_descriptor its_arena = arena.memory.for_helper();
  owned_descriptor buffers;
  if (is_variant()) {
    buffers = open_profile();
  } else if (library != self_test_name && !part.is_checked) {
    zero_copy_region().replace_lost_file();
    buffers = zero_copy_region().memory.for_helper();
    if (buffers.is_open()) zero_copy_size_ = room_in_helper(zero_copy_region().memory.capacity(), 8);
  }
  shared.wire_version = wire::version;
  shared.arena_size = arena.memory.capacity();
  shared.zero_copy_size = buffers.is_open() && is_variant() ? sizeof(wire::profile) : zero_copy_size_;
  shared.memory_limit = static_cast<word>(process().helper_mebibytes) << 20;
  shared.is_variant = is_variant();
  shared.is_checked = part.is_checked;
  const std::vector<sock_filter> filter = policy.compiled();
  shared.policy_size = static_cast<std::uint16_t>(filter.size());
  std::ranges::copy(filter, shared.policy);
  shared.files = file_rights;
  using enum pacing::freedom;
  freedom_ = !has_other_cores()                       ? only_sleeps
             : rank != 0                              ? follows_leader
             : may_count_cores(policy, has_sanitizer) ? cannot_move
                                                      : whole;
  // The first thread's cores are those of all new ones.
  channels_.emplace_back(*this, shared.channels[0], std::min(freedom_, cannot_move));

  // Listed from its first descriptor on, so that no forked child keeps its lifeline.
  const os::locked lock{running().mutex};
  int sockets[2] = {-1, -1}, pipe_ends[2] = {-1, -1};
  const bool made =
      socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) == 0 && pipe2(pipe_ends, O_CLOEXEC) == 0;
  control_ = kept_descriptor{sockets[0]};
  lifeline_ = kept_descriptor{pipe_ends[1]};
  const owned_descriptor its_control{sockets[1]}, its_lifeline{pipe_ends[0]};
  if (!made || !its_arena.is_open()) refuse("a helper's descriptors cannot be made: {}", last_error());
  const int control = its_control.get();
  // The control socket also fills the places of the standard streams.
  std::vector<int> descriptors{control,         control,
                               control,         its_lifeline.get(),
                               its_arena.get(), buffers.is_open() ? buffers.get() : control};
  if (has_sanitizer) {
    const sanitizer_runtime runtime{*part.variant, host_path()};
    descriptors[STDERR_FILENO] = (report_ = make_report_file()).get();
    descriptors.insert(descriptors.end(), {report_.get(), runtime.program.get(), runtime.host_code.get()});
    spawn(sanitizer_runtime::path, descriptors, sanitizer_runtime::variables);
  } else {
    const char* no_variables[] = {nullptr};
    spawn(host_path(), descriptors, no_variables);
  }
  running().all.insert(this);
}

void helper_process::spawn(const std::string& path, const std::vector<int>& descriptors,
                           const char* const* variables) {
  const int count = static_cast<int>(descriptors.size());
  const int spare = std::max(std::ranges::max(descriptors) + 1, count);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);

  int error = 0;
  for (int index = 0; const int each : descriptors)
    error |= posix_spawn_file_actions_adddup2(&actions, each, spare + index++);
  for (int index = 0; index < count; ++index)
    error |= posix_spawn_file_actions_adddup2(&actions, spare + index, index);
  error |= posix_spawn_file_actions_addclosefrom_np(&actions, count);

  // In a session of its own, so that it has no terminal and gets none of its signals.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigfillset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);
  const char* words[] = {"compart-host", library, nullptr};
  errno = error != 0 ? EMFILE
                     : posix_spawn(&process_id, path.c_str(), &actions, &attributes,
                                   const_cast<char**>(words), const_cast<char**>(variables));
  const std::string reason = errno != 0 ? last_error() : "";
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (!reason.empty() && root != first_root()) {
    refuse(
        "the program has changed its root, where {:?} cannot be started: {}. Put compart's helpers and the "
        "libraries that they load into the new root, or use the pkey or mprotect back end",
        path, reason);
  }
  if (!reason.empty()) refuse("{:?} cannot be started: {}", has_sanitizer ? "its runtime" : path, reason);

  process_ = kept_descriptor{static_cast<int>(syscall(SYS_pidfd_open, process_id, 0))};
  if (process_.is_open() || errno == ESRCH) return;
  const std::string failure = last_error();
  kill(process_id, SIGKILL);
  waitpid(process_id, nullptr, 0);
  refuse("pidfd_open failed: {}", failure);
}

bool helper_process::end() {
  if (lifetime->is_over.exchange(true)) return false;
  const os::errno_keeper keeper;
  {
    const os::locked lock{running().mutex};
    running().all.erase(this);
    // This kills it too, even if the application has since become another user.
    lifeline_ = {};
  }
  syscall(SYS_pidfd_send_signal, process_.get(), SIGKILL, nullptr, 0);
  for (wire::channel& each : std::span{shared.channels, channel_count_.load()}) each.to_application.wake();
  if (group != nullptr) group->end();
  status_of(process_, 0);
  if (rank == 0) counted.collect();
  return true;
}

word helper_process::view_of_zero_copy(word pointer, std::size_t size) const {
  if (zero_copy_size_ == 0) return 0;
  const address_range buffers = zero_copy_region().memory.mapped();
  const std::size_t offset = pointer - buffers.begin, end = std::min(buffers.size, zero_copy_size_);
  return offset < end && size <= end - offset ? wire::zero_copy_in_helper + offset : 0;
}

bool helper_process::has_exited() const {
  pollfd ended{process_.get(), POLLIN, 0};
  return ended.fd < 0 || syscall(SYS_poll, &ended, 1, 0) > 0;
}

breach helper_process::cause_of_death(bool is_own) const {
  breach found{violation_kind::crash, "its helper ended", 0, {}, !is_own};
  if (is_over()) return found;
  wire::last_words ending;
  std::memcpy(static_cast<void*>(&ending), &shared.ending, sizeof ending);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const std::string text{ending.text, strnlen(ending.text, sizeof ending.text)};
  if (ending.signal == SIGSEGV && ending.code != SI_KERNEL) {
    found = breach_by_access(
        static_cast<arch::memory_access>(ending.access), ending.address, ending.is_stack_overflow != 0,
        ending.code == SEGV_MAPERR ? "unmapped memory" : "a guard page or protected memory");
  } else if (ending.signal != 0) {
    found = breach_by_signal(ending.signal);
  } else if (!text.empty()) {
    found.what = printable(text.substr(0, 200));
  } else if (const siginfo_t status = status_of(process_, WNOWAIT | WNOHANG); status.si_pid != 0) {
    found.what = status.si_code == CLD_EXITED
                     ? fmt::format("its helper exited with status {}", status.si_status)
                     : fmt::format("its helper was killed by SIG{}", name_of_signal(status.si_status));
  }
  if (ending.signal != 0) found.backtrace = text;
  found.is_bystander = !is_own;
  found.variant = variant_name;
  if (has_sanitizer) add_finding(found, report_, ending.is_finding != 0);
  return found;
}

bool helper_process::send_descriptor(int descriptor) const {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof descriptor)] = {};
  msghdr header{nullptr, 0, &data, 1, control, sizeof control, 0};
  *CMSG_FIRSTHDR(&header) = {CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(CMSG_FIRSTHDR(&header)), &descriptor, sizeof descriptor);
  return syscall(SYS_sendmsg, control_.get(), &header, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

int helper_process::lend_descriptor(conversation& talk, int descriptor) {
  // They arrive in order, on one socket for all threads.
  const os::locked lock{descriptor_mutex_};
  if (send_descriptor(descriptor)) return static_cast<int>(talk.ask_for(wire::service::receive_descriptor));
  if (errno == EBADF) return -1;
  throw breach{violation_kind::crash, "its helper takes no descriptors", 0, {}, has_exited()};
}

// It goes on serving the parent.
void helper_process::abandon_in_child() {
  lifetime->is_over = true;
  arena.memory.abandon();
  for (kept_descriptor* each : {&control_, &lifeline_, &process_, &report_}) *each = {};
}

void helper_process::prepare_for_forks() {
  host_path();
  first_root();
  process().forks->add({lock_rank::helpers, [] { running().mutex.lock(); }, [] { running().mutex.unlock(); },
                        [] {
                          for (helper_process* each : std::exchange(running().all, {}))
                            each->abandon_in_child();
                          running().mutex.unlock();
                        }});
  process().forks->add({lock_rank::shared_region, with_zero_copy_region<&region::copy_for_child>,
                        with_zero_copy_region<&region::drop_copy>,
                        with_zero_copy_region<&region::adopt_copy>});
}

}  // namespace compart::detail::remote
