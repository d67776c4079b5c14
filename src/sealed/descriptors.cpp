#include "descriptors.hpp"

namespace compart::detail::remote::sealed {
namespace {

bool is_in_policys_range(int number) {
  return number >= wire::descriptors::first_given && number < wire::descriptors::first_relayed;
}

owned_descriptor duplicate_in_range(int descriptor) {
  owned_descriptor copy{fcntl(descriptor, F_DUPFD_CLOEXEC, wire::descriptors::first_given)};
  if (copy.is_open() ? !is_in_policys_range(copy.get()) : errno != EBADF)
    throw unsupported{
        fmt::format("the program has no free descriptor below {}", wire::descriptors::first_relayed)};
  return copy;
}

}  // namespace

int descriptor_table::lend(int descriptor) {
  if (!is_in_policys_range(descriptor)) return adopt(duplicate_in_range(descriptor), 0);
  if (fcntl(descriptor, F_GETFD) < 0) return -1;
  const os::file_identity file = os::identity_of(descriptor);
  const os::locked lock{mutex_};
  entry& known = entries_[descriptor];
  known = {file, known.file == file ? known.loans + 1 : 1, 0};
  return descriptor;
}

int descriptor_table::adopt(owned_descriptor opened, word handles) {
  if (!opened.is_open()) return -1;
  if (!is_in_policys_range(opened.get())) opened = duplicate_in_range(opened.get());
  const os::file_identity file = os::identity_of(opened.get());
  const os::locked lock{mutex_};
  entries_[opened.get()] = {file, 0, handles};
  return opened.release();
}

bool descriptor_table::has(word number) const {
  const os::file_identity file = os::identity_of(static_cast<int>(number));
  const os::locked lock{mutex_};
  const auto found = entries_.find(static_cast<int>(number));
  return found != entries_.end() && found->second.file == file;
}

void descriptor_table::end(int number, const entry& ended) {
  if (ended.loans == 0 && os::identity_of(number) == ended.file) syscall(SYS_close, number);
}

long descriptor_table::close(word number) {
  if (!has(number)) return -EBADF;
  {
    const os::locked lock{mutex_};
    const auto found = entries_.find(static_cast<int>(number));
    if (found == entries_.end()) return -EBADF;
    const unsigned loans = found->second.loans--;
    if (loans <= 1) entries_.erase(found);
    if (loans != 0) return 0;
  }
  return syscall(SYS_close, number) == 0 ? 0 : -errno;
}

void descriptor_table::close_those_of(word handles) {
  const os::locked lock{mutex_};
  std::erase_if(entries_, [&](const auto& each) {
    return each.second.handles == handles && (end(each.first, each.second), true);
  });
}

void descriptor_table::close_all() {
  const os::locked lock{mutex_};
  for (const auto& [number, each] : std::exchange(entries_, {})) end(number, each);
}

}  // namespace compart::detail::remote::sealed
