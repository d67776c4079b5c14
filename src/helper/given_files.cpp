#include "given_files.hpp"

namespace compart::detail::remote {
namespace {

void raise_as_kernel(int signal) {
  siginfo_t info{};
  info.si_signo = signal;
  info.si_code = SI_USER;
  info.si_pid = getpid();
  info.si_uid = getuid();
  syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), signal, &info);
}

}  // namespace

bool given_files::note(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0 || (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY) return false;
  if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) has_pipe_ = true;
  if (S_ISREG(status.st_mode)) has_file_ = true;
  return S_ISREG(status.st_mode);
}

void given_files::raise_here(word signals) const {
  const auto has = [&](int signal) { return (signals >> (signal - 1) & 1) != 0; };
  if (has(SIGPIPE) && has_pipe_) raise_as_kernel(SIGPIPE);
  if (has(SIGXFSZ) && has_file_ && size_limit_ != RLIM_INFINITY) raise_as_kernel(SIGXFSZ);
}

void given_files::pass_on_size_limit(pid_t helper, const char* library) {
  const os::errno_keeper keeper;
  const rlimit limit = os::limit_on(RLIMIT_FSIZE);
  size_limit_ = limit.rlim_cur;
  if (prlimit(helper, RLIMIT_FSIZE, &limit, nullptr) == 0) return;
  os::say(
      "the new RLIMIT_FSIZE does not apply to what {} writes, since its helper cannot be given it ({}). Set "
      "the "
      "limit before changing the user.",
      library, os::error_name(errno));
}

}  // namespace compart::detail::remote
