#include "check.hpp"

#include <spawn.h>
#include <sys/wait.h>

#include <compart/live/kept_descriptor.hpp>
#include <compart/live/refusal.hpp>
#include <filesystem>

#include "check_report.hpp"
#include "subprocess.hpp"

namespace compart::cli {
namespace {

constexpr int mistake_found = 1, check_incomplete = 3;

class check_log_file {
 public:
  check_log_file()
      : path_{std::filesystem::absolute(std::filesystem::temp_directory_path()) / "compart-check-XXXXXX"} {
    const detail::owned_descriptor file{mkostemp(path_.data(), O_CLOEXEC)};
    if (!file.is_open()) detail::refuse("cannot write {:?}: {}", path_, detail::last_error());
    // A full disk would otherwise show as SIGBUS in the program.
    errno = posix_fallocate(file.get(), 0, sizeof(check_log));
    if (errno == 0) log_ = check_log::map(path_.c_str());
    if (log_ != nullptr) return;
    const std::string reason = detail::last_error();
    unlink(path_.c_str());
    detail::refuse("cannot write {:?}: {}", path_, reason);
  }
  check_log_file(const check_log_file&) = delete;
  check_log_file& operator=(const check_log_file&) = delete;
  ~check_log_file() { unlink(path_.c_str()); }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const check_log& log() const { return *log_; }

 private:
  std::string path_;
  check_log* log_ = nullptr;
};

// The signals that we wait for. The command starts with the mask that we had.
pid_t start_command(const std::string& path, const std::vector<std::string>& command,
                    const sigset_t& awaited) {
  sigset_t before;
  (void)std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &awaited, &before);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &before);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error =
      posix_spawn(&child, path.c_str(), nullptr, &attributes, c_strings(command).data(), environ);
  posix_spawnattr_destroy(&attributes);
  errno = error;
  if (error != 0) detail::refuse("cannot start {:?}: {}", path, detail::last_error());
  return child;
}

// Returns its status. A server is checked until it is told to end, so such signals are for the command.
int run_watching(const std::string& path, const std::vector<std::string>& command, const check_log& log) {
  sigset_t awaited;
  sigemptyset(&awaited);
  for (const int signal : {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP}) sigaddset(&awaited, signal);
  const pid_t child = start_command(path, command, awaited);
  progress_line progress{log};
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    constexpr timespec interval{0, 250'000'000};
    siginfo_t sent{};
    const int signal = sigtimedwait(&awaited, &sent, &interval);
    if (signal < 0) progress.show();
    // The terminal's have reached it already.
    if (signal > 0 && signal != SIGCHLD && sent.si_code != SI_KERNEL) kill(child, signal);
  }
  return status;
}

}  // namespace

int check(const run_options& options) try {
  // The second is for a library with no descriptions at all, whose first call is to be named.
  setenv("COMPART_BACKEND", "process,mprotect", 1);
  const std::string path = prepare_to_run(options);
  const check_log_file file;
  setenv(detail::wire::check_variable, file.path().c_str(), 1);
  const int status = run_watching(path, options.command, file.log());
  const bool is_complete = print_check_report(file.log(), status);
  return file.log().findings.size != 0 ? mistake_found : is_complete ? 0 : check_incomplete;
} catch (const std::runtime_error& error) {
  fmt::print(stderr, "compart: {}\n", error.what());
  return check_incomplete;
}

}  // namespace compart::cli
