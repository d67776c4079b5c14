#pragma once

#include <linux/filter.h>
#include <seccomp.h>

#include <compart/live/refusal.hpp>
#include <vector>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Through a pipe, since RLIMIT_FSIZE may forbid a file. Throws std::runtime_error.
inline std::vector<sock_filter> compile_filter(scmp_filter_ctx rules) {
  std::vector<sock_filter> program(BPF_MAXINSNS);
  const pipe_pair ends = make_pipe();
  const ssize_t size = fcntl(ends.writing.get(), F_SETFL, O_NONBLOCK) == 0 &&
                               seccomp_export_bpf(rules, ends.writing.get()) == 0
                           ? read(ends.reading.get(), program.data(), program.size() * sizeof(sock_filter))
                           : -1;
  if (size <= 0) refuse("libseccomp cannot compile the policy");
  program.resize(static_cast<std::size_t>(size) / sizeof(sock_filter));
  return program;
}

}  // namespace compart::detail
#pragma GCC visibility pop
