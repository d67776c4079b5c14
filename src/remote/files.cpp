// A helper opens nothing. The application opens the paths that a call names, and reads and writes its FILEs.

#include "call.hpp"

namespace compart::detail::remote {
namespace {

// As fopen and gzopen read it.
bool mode_allows(std::string_view mode, int access) {
  const bool writes = mode.find_first_of("wa") != std::string_view::npos;
  return mode.find('+') != std::string_view::npos || access == (writes ? O_WRONLY : O_RDONLY);
}

word result_or_error(long result) { return static_cast<word>(result >= 0 ? result : -errno); }

}  // namespace

word remote_call::lend_descriptor(const field& what, int descriptor) {
  const int given = give_descriptor(descriptor);
  if (given >= 0 && !what.means.is_kept) lent_descriptors_.push_back(given);
  may_be_cancelled = true;
  return static_cast<word>(given);
}

// Its stand-in has a descriptor that the policy does not allow, so each use of it comes here.
word remote_call::lend_file(const field& what, word file) {
  static std::atomic<unsigned> count;
  add_grant(what, file);
  grant& given = *std::ranges::find_if(
      grants_, [&](const grant& each) { return each.what == &what && each.value == file; });
  given.relayed_number = wire::descriptors::first_relayed + static_cast<int>(count++ % (1U << 30));
  return given.stream = ask_for(wire::service::open_stream, static_cast<word>(given.relayed_number));
}

void remote_call::on_system_call(wire::message& message) {
  if (!serve_path(message) && !serve_stream(message)) conversation::on_system_call(message);
}

bool remote_call::serve_path(wire::message& message) {
  const bool opens = message.subject == SYS_openat;
  if (!opens && message.subject != SYS_unlink) return false;
  const std::string path = read_text(message.values[opens ? 1 : 0], PATH_MAX);
  constexpr int writing = O_CREAT | O_TRUNC | O_APPEND | O_EXCL;
  const int flags =
      opens ? static_cast<int>(message.values[2]) & (O_ACCMODE | O_NONBLOCK | O_NOFOLLOW | writing)
            : O_WRONLY;
  const int access = (flags & O_ACCMODE) == O_RDONLY && (flags & writing) != 0 ? O_RDWR : flags & O_ACCMODE;
  for (const field& item : std::span{type_.parameters.items, type_.parameters.count}) {
    const shape& means = item.means;
    if (means.is != kind::path || values_[item.index] == 0 ||
        path != from_word<const char*>(values_[item.index]))
      continue;
    const char* mode =
        means.file_mode != no_sibling ? from_word<const char*>(values_[means.file_mode]) : nullptr;
    if ((means.only_reads_file && access != O_RDONLY) || (mode != nullptr && !mode_allows(mode, access)))
      continue;
    has_called_back_ = true;
    if (!opens) return message.values[0] = result_or_error(unlink(path.c_str())), true;
    const owned_descriptor file{
        open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, static_cast<mode_t>(message.values[3] & 0666))};
    message.values[0] = file.is_open() ? static_cast<word>(give_descriptor(file.get())) : result_or_error(-1);
    return true;
  }
  return false;
}

bool remote_call::serve_stream(wire::message& message) {
  constexpr std::size_t largest_piece = std::size_t{1} << 20;
  const word number = message.values[0];
  if (number < wire::descriptors::first_relayed) return false;
  if (message.subject == SYS_close || message.subject == SYS_fcntl)
    return message.values[0] = message.subject == SYS_fcntl ? O_RDWR : 0, true;
  const grant* given =
      find_grant([&](const grant& each) { return static_cast<word>(each.relayed_number) == number; });
  if (given == nullptr ||
      (message.subject != SYS_read && message.subject != SYS_write && message.subject != SYS_lseek))
    return false;
  auto* file = from_word<std::FILE*>(given->value);
  has_called_back_ = true;
  if (message.subject == SYS_lseek) {
    message.values[0] = result_or_error(
        fseeko(file, static_cast<off_t>(message.values[1]), static_cast<int>(message.values[2])) == 0
            ? ftello(file)
            : -1);
    return true;
  }
  std::vector<char> piece(std::min<std::size_t>(message.values[2], largest_piece));
  if (message.subject == SYS_write) read(piece.data(), message.values[1], piece.size());
  errno = EIO;
  const std::size_t done = message.subject == SYS_write ? std::fwrite(piece.data(), 1, piece.size(), file)
                                                        : std::fread(piece.data(), 1, piece.size(), file);
  message.values[0] = done == 0 && !piece.empty() && (message.subject == SYS_write || std::ferror(file) != 0)
                          ? result_or_error(-1)
                          : done;
  if (message.subject == SYS_read) write(message.values[1], piece.data(), done);
  return true;
}

}  // namespace compart::detail::remote
