// The system calls that any helper may ask the application to make. Those on files are in files.cpp.

#include <sys/uio.h>

#include <compart/fault/report.hpp>

#include "conversation.hpp"
#include "lockstep/lockstep.hpp"

namespace compart::detail::remote {

// A helper has no standard streams. What it writes there goes to the log, as one escaped line.
void conversation::relay_output(wire::message& message) {
  constexpr std::size_t longest = 400, most_parts = 16;
  iovec parts[most_parts] = {{bytes_at(message.values[1]), message.values[2]}};
  const std::size_t count = message.subject == SYS_writev ? std::min<word>(message.values[2], most_parts) : 1;
  if (message.subject == SYS_writev) read(parts, message.values[1], count * sizeof(iovec));
  std::string text;
  word written = 0;
  for (const iovec& each : std::span{parts, count}) {
    const std::size_t start = text.size();
    text.resize(start + std::min(each.iov_len, longest - start));
    read(&text[start], address_of(each.iov_base), text.size() - start);
    written += each.iov_len;
  }
  if (text.ends_with('\n')) text.pop_back();
  static report_limiter limiter;
  if (!text.empty() && peer->rank == 0 && limiter.admits())
    os::say("{} wrote: {}", peer->library, printable(text));
  message.values[0] = written;
}

std::string conversation::random_bytes(std::size_t size) {
  std::string bytes(size, '\0');
  if (getentropy(bytes.data(), size) != 0)
    throw unsupported{"it needs random bytes, and the kernel gives none"};
  return bytes;
}

// For a path that the wrapper lets the library use. The application's rights would reach its own memory in
// /proc.
word conversation::leave_to_helper(const wire::message& call) {
  if (peer->root != os::identity_of("/"))
    throw unsupported{
        "it uses a file by itself, and the program has changed its root since its helper started"};
  const bool opens = call.subject == SYS_openat;
  if ((opens && static_cast<int>(call.values[0]) != AT_FDCWD) ||
      read_text(call.values[opens ? 1 : 0], PATH_MAX).starts_with('/'))
    return wire::own_attempt;
  owned_descriptor folder{open(".", O_PATH | O_CLOEXEC)};
  const int given = folder.is_open() ? peer->give_descriptor(*this, std::move(folder), 0) : -1;
  return given > 0 ? wire::own_attempt | static_cast<word>(given) : static_cast<word>(-ENOENT);
}

void conversation::on_system_call(wire::message& message) {
  if (message.subject == wire::empty_call) return;
  if (peer->file_rights.allow(message.subject)) {
    message.values[0] = leave_to_helper(message);
    return;
  }
  if (message.subject == SYS_getrandom) {
    const std::string bytes = random_bytes(std::min<word>(message.values[1], 256));
    write(std::exchange(message.values[0], bytes.size()), bytes);
    return;
  }
  const bool is_standard = message.values[0] == STDOUT_FILENO || message.values[0] == STDERR_FILENO;
  if (is_standard && (message.subject == SYS_write || message.subject == SYS_writev))
    return relay_output(message);
  const bool asks_about_stream = message.subject == SYS_fstat || message.subject == SYS_lseek;
  if (asks_about_stream && (is_standard || message.values[0] >= wire::descriptors::first_relayed)) {
    message.values[0] = static_cast<word>(-ESPIPE);
    return;
  }
  std::string what = "forbidden system call " + name_of_system_call(message.subject);
  if (message.subject == SYS_openat) {
    const std::string path = read_text(message.values[1], PATH_MAX);
    // The C library looks for these by itself, and does without.
    for (const char* optional : {"/etc/localtime", "/usr/share/zoneinfo/", "/usr/share/locale/",
                                 "/sys/devices/system/cpu", "/proc/sys/vm/", "/proc/stat"}) {
      message.values[0] = static_cast<word>(-ENOENT);
      if (path.starts_with(optional)) return;
    }
    // So does a sanitizer that is writing a report.
    if (peer->has_sanitizer && path.starts_with("/proc/")) return;
    what += fmt::format(" of \"{}\"", printable(path.substr(0, 200)));
  }
  throw breach{violation_kind::system_call, what};
}

}  // namespace compart::detail::remote
