// The system calls of a library that looks after a family of files by itself.

#include <compart/describe/c_types.hpp>

#include "files.hpp"

namespace compart::detail::remote {

std::vector<file_family> file_service::families() const {
  std::vector<file_family> all;
  for (const field& item : ledger_.function->parameters) {
    if (item.means.suffixes != nullptr && ledger_.values[item.index] != 0)
      all.emplace_back(from_word<const char*>(ledger_.values[item.index]), item.means);
  }
  for (const used_handle& each : ledger_.handles()) {
    if (each.record == nullptr || each.record->resources == nullptr) continue;
    for (const file_family& kept : talk_.remote_part(*each.record->resources).families) all.push_back(kept);
  }
  return all;
}

word file_service::open_in_family(const file_family& family, const std::string& path,
                                  const wire::message& message) {
  const int flags = static_cast<int>(message.values[2]) & (O_ACCMODE | O_CREAT | O_TRUNC | O_APPEND | O_EXCL);
  if (family.is_read_only && flags != O_RDONLY) return static_cast<word>(-EACCES);
  talk_.note_effect(message, path);
  // A link there could lead to any file of the application's.
  owned_descriptor file{open(path.c_str(), flags | O_NOFOLLOW | O_CLOEXEC | O_NOCTTY,
                             static_cast<mode_t>(message.values[3] & 0666))};
  if (!file.is_open() && errno == ELOOP)
    throw unsupported{fmt::format("{:?} is a symbolic link. Give the path that it leads to", path)};
  return static_cast<word>(file.is_open() ? hand_over(std::move(file)) : -errno);
}

// Links are followed here, since the helper cannot read them.
word file_service::look_at(const std::string& path, word place) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return static_cast<word>(-errno);
  static_cast<conversation&>(talk_).write(place, bytes_in(&status, sizeof status));
  return 0;
}

word file_service::tell_working_folder(word place, std::size_t room) {
  std::error_code error;
  const std::string folder = std::filesystem::current_path(error);
  if (error || folder.size() >= room) return static_cast<word>(error ? -ENOENT : -ERANGE);
  static_cast<conversation&>(talk_).write(place, {folder.c_str(), folder.size() + 1});
  return folder.size() + 1;
}

bool file_service::serve_family(wire::message& message) {
  const word call = message.subject;
  if (call != SYS_openat && call != SYS_newfstatat && call != SYS_unlink && call != SYS_getcwd) return false;
  const std::vector<file_family> known = families();
  if (known.empty()) return false;
  if (talk_.peer->group != nullptr)
    throw unsupported{"variants cannot share files that the library opens by itself"};
  word& answer = message.values[0];
  if (call == SYS_getcwd) return answer = tell_working_folder(answer, message.values[1]), true;

  const std::string asked = talk_.read_text(message.values[call == SYS_unlink ? 0 : 1], PATH_MAX);
  for (const file_family& family : known) {
    const std::string member = family.member_at(asked);
    if (call == SYS_newfstatat && (!member.empty() || family.lies_under(asked))) {
      answer = look_at(asked, message.values[2]);
    } else if (call == SYS_unlink && !member.empty() && !family.is_read_only) {
      talk_.note_effect(message, member);
      answer = static_cast<word>(unlink(member.c_str()) == 0 ? 0 : -errno);
    } else if (call == SYS_openat && !member.empty()) {
      answer = open_in_family(family, member, message);
    } else if (call == SYS_openat && family.is_in(asked)) {
      // For fsync.
      owned_descriptor file{open(asked.c_str(), O_RDONLY | O_CLOEXEC | O_DIRECTORY)};
      answer = static_cast<word>(file.is_open() ? hand_over(std::move(file)) : -errno);
    } else {
      continue;
    }
    return true;
  }
  return false;
}

}  // namespace compart::detail::remote
