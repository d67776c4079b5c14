// A helper opens nothing. The application opens the paths that a call names, and reads and writes its FILEs.

#include "call.hpp"
#include "incoming.hpp"

namespace compart::detail::remote {
namespace {

// As fopen and gzopen read it.
bool mode_allows(std::string_view mode, int access) {
  const bool writes = mode.find_first_of("wa") != std::string_view::npos;
  return mode.find('+') != std::string_view::npos || access == (writes ? O_WRONLY : O_RDONLY);
}

word result_or_error(long result) { return static_cast<word>(result >= 0 ? result : -errno); }

int open_for_library(const std::string& path, int flags, mode_t rights) {
  const handlers_allowed while_blocked;
  return open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, rights);
}

// The policy does not allow it, so each use of it comes here.
int new_relayed_number() {
  static std::atomic<unsigned> count;
  return wire::descriptors::first_relayed + static_cast<int>(count++ % (1U << 30));
}

// A FILE or a descriptor. These act as the system calls do.
class relayed_file {
 public:
  explicit relayed_file(const grant& given)
      : stream_{given.what->means.is == kind::file ? from_word<std::FILE*>(given.value) : nullptr},
        descriptor_{given.opened != nullptr ? given.opened->get() : static_cast<int>(given.value)} {}

  [[nodiscard]] long seek(off_t offset, int whence) const {
    if (stream_ == nullptr) return lseek(descriptor_, offset, whence);
    return fseeko(stream_, offset, whence) == 0 ? ftello(stream_) : -1;
  }

  [[nodiscard]] long write(std::span<const char> piece) const {
    const handlers_allowed while_blocked;
    if (stream_ == nullptr) return ::write(descriptor_, piece.data(), piece.size());
    errno = EIO;
    const std::size_t done = std::fwrite(piece.data(), 1, piece.size(), stream_);
    return done == 0 && !piece.empty() ? -1 : static_cast<long>(done);
  }

  [[nodiscard]] long read(std::span<char> piece) const {
    const handlers_allowed while_blocked;
    if (stream_ == nullptr) return ::read(descriptor_, piece.data(), piece.size());
    errno = EIO;
    const std::size_t done = std::fread(piece.data(), 1, piece.size(), stream_);
    return done == 0 && std::ferror(stream_) != 0 ? -1 : static_cast<long>(done);
  }

 private:
  std::FILE* stream_;
  int descriptor_;
};

}  // namespace

int remote_call::hand_over(int descriptor) {
  if (peer->files.note(descriptor)) {
    if (subject() != nullptr) subject()->shared->writes_file = true;
    peer->pass_on_file_size_limit();
  }
  return give_descriptor(descriptor);
}

word remote_call::lend_descriptor(const field& what, int descriptor) {
  may_be_cancelled = true;
  const int given = peer->followers != nullptr && descriptor >= 0
                        ? static_cast<int>(relay_descriptor(what, descriptor))
                        : hand_over(descriptor);
  lent_descriptors_.push_back({descriptor, given, what.means.is_kept});
  return static_cast<word>(given);
}

// Negative if the application did not lend it, as when the library opened it by its path.
int remote_call::own_descriptor_for(word number) const {
  int found = -1;
  const auto consider = [&](const lent_descriptor& each) {
    if (each.in_helper == static_cast<int>(number)) found = each.own;
  };
  for (const used_handle& each : handles_) consider(each.state->descriptor);
  std::ranges::for_each(lent_descriptors_, consider);
  return found;
}

// A library may set close-on-exec and turn blocking on or off, for the application's own descriptor. Other
// flags would let it send signals, or leak the descriptor to children.
bool remote_call::serve_descriptor_flags(wire::message& message) {
  if (message.subject != SYS_fcntl || message.values[0] < wire::descriptors::first_given) return false;
  const int own = own_descriptor_for(message.values[0]), command = static_cast<int>(message.values[1]),
            wanted = static_cast<int>(message.values[2]);
  const int closes = own >= 0 ? fcntl(own, F_GETFD) : FD_CLOEXEC, status = own >= 0 ? fcntl(own, F_GETFL) : 0;
  constexpr int other_flags = O_APPEND | O_ASYNC | O_DIRECT | O_NOATIME;
  if (command == F_GETFD) {
    message.values[0] = result_or_error(closes);
  } else if (command == F_SETFD && (closes & ~wanted) == 0) {
    message.values[0] = own >= 0 ? result_or_error(fcntl(own, F_SETFD, wanted & FD_CLOEXEC)) : 0;
  } else if (command == F_SETFL && own >= 0 && (wanted & ~status & other_flags) == 0) {
    message.values[0] = result_or_error(fcntl(own, F_SETFL, (status & ~O_NONBLOCK) | (wanted & O_NONBLOCK)));
  } else {
    return false;
  }
  return true;
}

// Variants cannot share a descriptor, since each write has to happen once and each read be seen by all.
word remote_call::relay_descriptor(const field& what, int descriptor, owned_descriptor opened) {
  const bool is_kept = opened.is_open() || what.means.is_kept;
  grants_.push_back({&what, static_cast<word>(descriptor), is_kept, false, 0, new_relayed_number(),
                     opened.is_open() ? std::make_shared<owned_descriptor>(std::move(opened)) : nullptr});
  return static_cast<word>(grants_.back().relayed_number);
}

word remote_call::lend_file(const field& what, word file) {
  add_grant(what, file);
  grant& given = *std::ranges::find_if(
      grants_, [&](const grant& each) { return each.what == &what && each.value == file; });
  given.relayed_number = new_relayed_number();
  given.stream = ask_for(wire::service::open_stream, static_cast<word>(given.relayed_number));
  followers.ask_for(wire::service::open_stream, static_cast<word>(given.relayed_number), given.stream);
  return given.stream;
}

void remote_call::close_stream(const grant& given) {
  if (given.stream == 0) return;
  followers.ask_for(wire::service::close_stream, given.stream);
  ask_for(wire::service::close_stream, given.stream);
}

void remote_call::on_system_call(wire::message& message) {
  if (!serve_path(message) && !serve_descriptor_flags(message) && !serve_stream(message))
    conversation::on_system_call(message);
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
  for (const field& item : type_.parameters) {
    const shape& means = item.means;
    if (means.is != kind::path || values_[item.index] == 0 ||
        path != from_word<const char*>(values_[item.index]))
      continue;
    const char* mode =
        means.file_mode != no_sibling ? from_word<const char*>(values_[means.file_mode]) : nullptr;
    if ((means.only_reads_file && access != O_RDONLY) || (mode != nullptr && !mode_allows(mode, access)))
      continue;
    has_called_back_ = true;
    followers.expect_system_call(message, path);
    const auto rights = static_cast<mode_t>(message.values[3] & 0666);
    owned_descriptor file{opens ? open_for_library(path, flags, rights) : -1};
    const int number = file.get();
    message.values[0] = !opens                       ? result_or_error(unlink(path.c_str()))
                        : number < 0                 ? result_or_error(-1)
                        : peer->followers != nullptr ? relay_descriptor(item, number, std::move(file))
                                                     : static_cast<word>(hand_over(number));
    followers.answer(message);
    return true;
  }
  return false;
}

bool remote_call::serve_stream(wire::message& message) {
  const word number = message.values[0];
  if (number < wire::descriptors::first_relayed) return false;
  const grant* given =
      find_grant([&](const grant& each) { return static_cast<word>(each.relayed_number) == number; });
  if (message.subject == SYS_close && given != nullptr && given->opened != nullptr)
    *given->opened = owned_descriptor{};
  if (answer_without_file(message)) return true;
  if (given == nullptr || !is_relayed_transfer(message)) return false;
  has_called_back_ = true;
  followers.expect_system_call(message, {});
  message.values[0] = serve_transfer(*given, message);
  followers.answer(message);
  return true;
}

word remote_call::serve_transfer(const grant& given, const wire::message& message) {
  constexpr std::size_t largest_piece = std::size_t{1} << 20;
  const relayed_file file{given};
  const word place = message.values[1];
  if (message.subject == SYS_lseek)
    return result_or_error(file.seek(static_cast<off_t>(place), static_cast<int>(message.values[2])));
  call_vector<char> piece(std::min<std::size_t>(message.values[2], largest_piece));
  if (message.subject == SYS_write) {
    read(piece.data(), place, piece.size());
    followers.expect_bytes(*given.what, place, 0, bytes_in(piece.data(), piece.size()));
    return result_or_error(file.write(piece));
  }
  const long done = file.read(piece);
  if (done < 0) return result_or_error(done);
  write(place, piece.data(), static_cast<std::size_t>(done));
  return static_cast<word>(done);
}

}  // namespace compart::detail::remote
