#include "files.hpp"
#include "incoming.hpp"

#include <compart/describe/c_types.hpp>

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
class file_in_application {
 public:
  explicit file_in_application(const relayed_file& given)
      : stream_{given.is_stream ? from_word<std::FILE*>(given.value) : nullptr},
        descriptor_{given.opened != nullptr ? given.opened->get() : static_cast<int>(given.value)} {}

  [[nodiscard]] long seek(off_t offset, int whence) const {
    if (stream_ == nullptr) return lseek(descriptor_, offset, whence);
    return fseeko(stream_, offset, whence) == 0 ? ftello(stream_) : -1;
  }

  [[nodiscard]] long flush() const {
    const handlers_allowed while_blocked;
    return stream_ != nullptr ? std::fflush(stream_) : fsync(descriptor_);
  }

  [[nodiscard]] long test() const {
    return stream_ != nullptr ? std::ferror(stream_) : fdatasync(descriptor_);
  }

  [[nodiscard]] long unread(int byte) const {
    errno = EIO;
    return stream_ != nullptr ? std::ungetc(byte, stream_) : -1;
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

template <class Match>
const relayed_file* file_service::find(Match match) const {
  const auto find_among = [&](const call_vector<relayed_file>& files) {
    const auto found = std::ranges::find_if(files, match);
    return found != files.end() ? &*found : nullptr;
  };
  const relayed_file* found = find_among(files_);
  for (const used_handle& each : ledger_.handles()) {
    if (found == nullptr && each.record != nullptr) found = find_among(remote_part_of(each.record)->files);
  }
  return found;
}

void file_service::prepare_to_pass(int descriptor) {
  if (talk_.peer->is_over()) throw talk_.peer->cause_of_death(false);
  if (!talk_.peer->note_descriptor(descriptor)) return;
  talk_.remote_part(*ledger_.resources).writes_file = true;
  talk_.peer->pass_on_file_size_limit();
}

int file_service::hand_over(owned_descriptor opened) {
  prepare_to_pass(opened.get());
  return talk_.peer->give_descriptor(talk_, std::move(opened), talk_.number_of_handles());
}

word file_service::lend_descriptor(const field& what, int descriptor) {
  const int given = talk_.peer->group != nullptr && descriptor >= 0
                        ? static_cast<int>(relay_descriptor(what, descriptor))
                        : (prepare_to_pass(descriptor), talk_.peer->lend_descriptor(talk_, descriptor));
  descriptors_.push_back({descriptor, given, what.means.is_kept});
  return static_cast<word>(given);
}

// Negative if the application did not lend it, as when the library opened it by its path.
int file_service::own_descriptor_for(word number) const {
  int found = -1;
  const auto consider = [&](const lent_descriptor& each) {
    if (each.in_helper == static_cast<int>(number)) found = each.own;
  };
  for (const used_handle& each : ledger_.handles()) {
    if (each.record != nullptr) consider(remote_part_of(each.record)->descriptor);
  }
  std::ranges::for_each(descriptors_, consider);
  return found;
}

// A library may set close-on-exec and turn blocking on or off, for the application's own descriptor. Other
// flags would let it send signals, or leak the descriptor to children.
bool file_service::serve_descriptor_flags(wire::message& message) {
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
word file_service::relay_descriptor(const field& what, int descriptor, owned_descriptor opened) {
  const bool is_kept = opened.is_open() || what.means.is_kept;
  files_.push_back({&what,
                    static_cast<word>(descriptor),
                    false,
                    is_kept,
                    {},
                    new_relayed_number(),
                    opened.is_open() ? std::make_shared<owned_descriptor>(std::move(opened)) : nullptr});
  return static_cast<word>(files_.back().number);
}

library_address file_service::lend_file(const field& what, word file) {
  files_.push_back({&what, file, true, ledger_.argument->means.is != kind::handle, {}, new_relayed_number()});
  const std::size_t index = files_.size() - 1;
  const library_address stream = file != 0 ? talk_.open_stream(files_[index].number) : library_address{};
  return files_[index].stream = stream;
}

word file_service::file_behind(library_address stream) const {
  const relayed_file* given = find([&](const relayed_file& each) { return each.stream == stream; });
  return given != nullptr && stream ? given->value : 0;
}

void file_service::close_streams(call_vector<relayed_file>& files) {
  for (relayed_file& each : files) {
    if (each.stream) talk_.close_stream(std::exchange(each.stream, {}));
  }
}

void file_service::finish(remote_handle* keeper) {
  for (const field& item : ledger_.function->parameters) {
    if (item.means.suffixes != nullptr && ledger_.values[item.index] != 0 && ledger_.resources != nullptr)
      talk_.remote_part(*ledger_.resources)
          .families.emplace_back(from_word<const char*>(ledger_.values[item.index]), item.means);
  }
  for (const lent_descriptor& each : descriptors_) {
    if (each.is_kept && keeper != nullptr) keeper->descriptor = each;
    if (!each.is_kept && each.in_helper >= 0 && each.in_helper < wire::descriptors::first_relayed)
      talk_.ask_for(wire::service::close_descriptor, static_cast<word>(each.in_helper));
  }
  for (relayed_file& each : files_) {
    if (!each.is_kept || keeper == nullptr) continue;
    // The one that it replaces takes its place here, and is closed.
    const auto earlier = std::ranges::find(keeper->files, each.what, &relayed_file::what);
    std::swap(each, earlier != keeper->files.end() ? *earlier : keeper->files.emplace_back());
  }
  close_streams(files_);
}

bool file_service::serve(wire::message& call) {
  return serve_family(call) || serve_path(call) || serve_descriptor_flags(call) || serve_stream(call);
}

bool file_service::serve_path(wire::message& message) {
  const bool opens = message.subject == SYS_openat;
  if (!opens && message.subject != SYS_unlink) return false;
  const std::string path = talk_.read_text(message.values[opens ? 1 : 0], PATH_MAX);
  constexpr int writing = O_CREAT | O_TRUNC | O_APPEND | O_EXCL;
  const int flags =
      opens ? static_cast<int>(message.values[2]) & (O_ACCMODE | O_NONBLOCK | O_NOFOLLOW | writing)
            : O_WRONLY;
  const int access = (flags & O_ACCMODE) == O_RDONLY && (flags & writing) != 0 ? O_RDWR : flags & O_ACCMODE;
  const auto allows = [&](const field& item) {
    const shape& means = item.means;
    if (means.is != kind::path || ledger_.values[item.index] == 0 ||
        path != from_word<const char*>(ledger_.values[item.index]))
      return false;
    const char* mode =
        means.file_mode != no_sibling ? from_word<const char*>(ledger_.values[means.file_mode]) : nullptr;
    return (!means.only_reads_file || access == O_RDONLY) && (mode == nullptr || mode_allows(mode, access));
  };
  const field_list& parameters = ledger_.function->parameters;
  const field* item = std::ranges::find_if(parameters, allows);
  if (item == parameters.end()) {
    // It gives no more than getrandom does.
    if (!opens || path != "/dev/urandom" || access != O_RDONLY) return false;
    item = &ledger_.function->result;
  }
  talk_.note_effect(message, path);
  const auto rights = static_cast<mode_t>(message.values[3] & 0666);
  owned_descriptor file{opens ? open_for_library(path, flags, rights) : -1};
  const int number = file.get();
  message.values[0] = !opens                         ? result_or_error(unlink(path.c_str()))
                      : number < 0                   ? result_or_error(-1)
                      : talk_.peer->group != nullptr ? relay_descriptor(*item, number, std::move(file))
                                                     : static_cast<word>(hand_over(std::move(file)));
  return true;
}

bool file_service::serve_stream(wire::message& message) {
  const word number = message.values[0];
  if (number < wire::descriptors::first_relayed) return false;
  const relayed_file* given =
      find([&](const relayed_file& each) { return static_cast<word>(each.number) == number; });
  if (message.subject == SYS_close && given != nullptr && given->opened != nullptr)
    *given->opened = owned_descriptor{};
  if (answer_without_file(message)) return true;
  if (given == nullptr || (given->is_stream && given->value == 0) || !is_relayed_transfer(message))
    return false;
  talk_.note_effect(message, {});
  message.values[0] = serve_transfer(*given, message);
  return true;
}

word file_service::serve_transfer(const relayed_file& given, const wire::message& message) {
  constexpr std::size_t largest_piece = std::size_t{1} << 20;
  const file_in_application file{given};
  if (message.subject == wire::flush_stream) return result_or_error(file.flush());
  if (message.subject == wire::test_stream) return result_or_error(file.test());
  if (message.subject == wire::unread_stream)
    return result_or_error(file.unread(static_cast<unsigned char>(message.values[2])));
  const word place = message.values[1];
  if (message.subject == SYS_lseek)
    return result_or_error(file.seek(static_cast<off_t>(place), static_cast<int>(message.values[2])));
  call_vector<char> piece(std::min<std::size_t>(message.values[2], largest_piece));
  if (message.subject == SYS_write) {
    talk_.read(piece.data(), place, piece.size());
    talk_.note_taken(
        {taken_data::form::bytes, *given.what, {place}, 0, bytes_in(piece.data(), piece.size())});
    return result_or_error(file.write(piece));
  }
  const long done = file.read(piece);
  if (done < 0) return result_or_error(done);
  talk_.write(*given.what, {place}, bytes_in(piece.data(), static_cast<std::size_t>(done)), false);
  return static_cast<word>(done);
}

}  // namespace compart::detail::remote
