#include "shared_memory.hpp"

#include <sys/shm.h>

namespace compart::detail::remote {
namespace {

constexpr std::size_t growth_step = std::size_t{256} << 10;

// It cannot shrink, so no helper can make the application fault. Not open on failure.
kept_descriptor make_file(const char* name, std::size_t size) {
  kept_descriptor file{memory_file(name, size).release()};
  return file.is_open() && fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK) == 0 ? std::move(file)
                                                                              : kept_descriptor{};
}

address_range map_part(word place, std::size_t size, const kept_descriptor& file, std::size_t offset) {
  return os::map_even_unlocked(place, size, os::read_write,
                               file.is_open() ? MAP_SHARED | MAP_NORESERVE : os::private_pages, file.get(),
                               offset);
}

// What is added to a mapping later has the same marks.
void mark(address_range pages, bool is_shared) {
  os::advise(pages, MADV_DONTDUMP);
  if (is_shared) os::advise(pages, MADV_DONTFORK);
}

}  // namespace

shared_memory::shared_memory(const char* name, std::size_t size, std::size_t second_start,
                             without_file otherwise)
    : name_{name}, second_{second_start} {
  constexpr std::size_t ample = std::size_t{1} << 30;
  const rlim_t largest_file = os::limit_on(RLIMIT_FSIZE).rlim_cur;
  has_file_ = largest_file >= second_start + ample;
  size = round_down(std::min<std::size_t>(size, has_file_ ? largest_file : size), arch::page_size);
  const bool is_segment = !has_file_ && otherwise == without_file::segment;
  if (has_file_) file_ = make_file(name, size);
  if (has_lost_file()) refuse("shared memory cannot be made: {}", last_error());

  // A segment, or memory with no window, has to be mapped whole.
  const os::window claimed = os::window::claim(size);
  for (std::size_t room = size - second_start; room >= 4 * growth_step;
       room = round_down(room / 2, growth_step)) {
    place_ = {{claimed.begin, second_start + room}, claimed.size == 0};
    if (is_segment ? attach_segment(claimed.begin) : map(claimed.begin)) return;
  }
  const std::string reason = last_error(), advice = os::advice_on_mapping();
  if (claimed.size != 0) claimed.release();
  refuse("shared memory cannot be mapped: {}. {}", reason,
         is_segment ? "Raise RLIMIT_FSIZE (ulimit -f) to 1 GiB, or allow System V shared memory" : advice);
}

shared_memory::~shared_memory() {
  unmap();
  if (!place_.is_reserved) place_.release();
}

bool shared_memory::map(word place) {
  const address_range first = map_part(place, place != 0 ? arch::page_size : capacity(), file_, 0);
  if (first.size == 0) return false;
  mark(first, has_file_);
  place_.begin = first.begin;
  first_.end = first.size;
  if (place == 0 || second_.start == 0) return true;
  const address_range second = map_part(place + second_.start, arch::page_size, file_, second_.start);
  if (second.size == 0) {
    unmap();
    return false;
  }
  mark(second, has_file_);
  second_.end = second_.start + second.size;
  return true;
}

bool shared_memory::attach_segment(word place) {
  segment_ = shmget(IPC_PRIVATE, capacity(), SHM_NORESERVE | S_IRUSR | S_IWUSR);
  if (segment_ < 0) return false;
  void* start = shmat(segment_, bytes_at(place), 0);
  const os::errno_keeper keeper;
  // It goes with its last user, and Linux lets a helper attach it until then.
  shmctl(segment_, IPC_RMID, nullptr);
  if (start == MAP_FAILED) return false;
  place_.begin = address_of(start);
  mark(place_, true);
  first_.end = place != 0 ? arch::page_size : capacity();
  if (place != 0 && second_.start != 0) {
    second_.end = second_.start + arch::page_size;
    munmap(at(first_.end), second_.start - first_.end);
  }
  if (const std::size_t last = std::max(first_.end.load(), second_.end.load()); last != capacity())
    munmap(at(last), capacity() - last);
  static constinit std::atomic<bool> is_said;
  if (!is_said.exchange(true)) {
    os::say(
        "RLIMIT_FSIZE is too low for a file in memory, so helpers get their arguments in System V shared "
        "memory, "
        "which this user's other processes can attach. Raise the limit (ulimit -f) to 1 GiB.");
  }
  return true;
}

void shared_memory::unmap() {
  const os::errno_keeper keeper;
  for (stretch* each : {&first_, &second_}) {
    if (const std::size_t end = each->end.exchange(0); end != 0) munmap(at(each->start), end - each->start);
  }
}

bool shared_memory::extend(std::size_t end) {
  if (end > capacity() || !is_mapped()) {
    errno = ENOMEM;
    return false;
  }
  const bool is_second = second_.end != 0 && end > second_.start;
  stretch& part = is_second ? second_ : first_;
  if (end <= part.end) return true;
  end = std::min(round_up(end, growth_step), is_second || second_.end == 0 ? capacity() : second_.start);
  // From the last page, since the kernel grows only what is one mapping, and mlock may have split this one.
  const std::size_t last_page = part.end - arch::page_size;
  if (os::grow_mapping({address_of(at(last_page)), arch::page_size}, end - last_page).size == 0) return false;
  part.end = end;
  return true;
}

owned_descriptor shared_memory::for_helper() const {
  if (segment_ < 0) return owned_descriptor{fcntl(file_.get(), F_DUPFD_CLOEXEC, 0)};
  pipe_pair ends = make_pipe();
  write_all(ends.writing.get(), {reinterpret_cast<const char*>(&segment_), sizeof segment_});
  return std::move(ends.reading);
}

void shared_memory::abandon() {
  first_.end = second_.end = 0;
  file_ = {};
}

void shared_memory::make_copy(std::size_t used) {
  // A child has private pages by itself.
  if (!has_file_) return;
  file_of_copy_ = make_file(name_, capacity());
  copy_ = map_part(0, first_.end, file_of_copy_, 0);
  if (copy_.size == 0) return;
  // Reading a hole would fill it.
  for (off_t start = 0, end = 0; static_cast<std::size_t>(start) < used; start = end) {
    if (file_.is_open()) start = lseek(file_.get(), start, SEEK_DATA);
    if (start < 0) break;
    end = file_.is_open() ? lseek(file_.get(), start, SEEK_HOLE) : static_cast<off_t>(used);
    std::copy(at(0) + start, at(0) + end, copy_.data() + start);
  }
}

bool shared_memory::adopt_copy() {
  if (!has_file_) return true;
  if (copy_.size == 0 ||
      mremap(copy_.data(), copy_.size, copy_.size, MREMAP_MAYMOVE | MREMAP_FIXED, at(0)) == MAP_FAILED)
    return false;
  copy_ = {};
  file_ = std::exchange(file_of_copy_, {});
  has_file_ = file_.is_open();
  mark(mapped(), has_file_);
  return true;
}

void shared_memory::drop_copy() {
  if (copy_.size != 0) munmap(copy_.data(), copy_.size);
  copy_ = {};
  file_of_copy_ = {};
}

}  // namespace compart::detail::remote
