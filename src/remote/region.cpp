#include "region.hpp"

#include <bit>
#include <compart/heap/region.hpp>

namespace compart::detail::remote {
namespace {

// It only grows, so that no helper can make the application fault.
kept_descriptor make_file(const char* name, std::size_t size) {
  kept_descriptor file{memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  if (!file.is_open() || ftruncate(file.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0)
    refuse("shared memory cannot be made: {}", last_error());
  return file;
}

}  // namespace

region::region(const char* name, std::size_t reserved, std::size_t largest)
    : file{make_file(name, reserved)}, used_{round_up(reserved, arch::page_size)} {
  rlimit address_space{};
  getrlimit(RLIMIT_AS, &address_space);
  // Sizes are rounded up and blocks keep theirs, so this is more than there is memory.
  for (std::size_t size = round_down(reserved, std::size_t{1} << 20) +
                          std::min({4 * os::memory_of_machine(), address_space.rlim_cur / 16, largest});
       size > used_; size /= 2) {
    size = round_down(size, arch::page_size);
    void* start = mmap(nullptr, size, os::read_write, MAP_SHARED | MAP_NORESERVE, file.get(), 0);
    if (start == MAP_FAILED) continue;
    pages = {address_of(start), size};
    os::advise(pages, MADV_DONTDUMP);
    os::advise(pages, MADV_DONTFORK);
    return;
  }
  refuse("there is no address space for shared memory. Raise RLIMIT_AS (ulimit -v)");
}

region::~region() {
  if (pages.size != 0) munmap(pages.data(), pages.size);
}

region::piece region::take(std::size_t size) {
  if (size > pages.size / 2) return {};
  size = std::bit_ceil(std::max(size, smallest));
  const auto rank = static_cast<std::size_t>(std::countr_zero(size));
  const os::locked lock{mutex_};
  for (std::vector<std::size_t>* list : {&free_[rank], &emptied_[rank]}) {
    if (list->empty()) continue;
    const std::size_t offset = list->back();
    list->pop_back();
    if (list == &free_[rank] && size >= arch::page_size) idle_bytes_ -= size;
    return {offset, size};
  }
  const std::size_t start = used_, end = start + std::max(size, arch::page_size) + arch::page_size;
  if (end > pages.size || ftruncate(file.get(), static_cast<off_t>(end)) != 0) return {};
  used_ = end;
  return made_.emplace_back(piece{start, size, true});
}

std::vector<region::piece> region::pieces_since(std::size_t count) {
  const os::locked lock{mutex_};
  return {made_.begin() + static_cast<std::ptrdiff_t>(count), made_.end()};
}

void region::share_rest_of_page(const piece& taken) {
  for (std::size_t offset = taken.size; offset < arch::page_size; offset += taken.size)
    give_back(taken.offset + offset, taken.size);
}

void region::give_back(std::size_t offset, std::size_t size) {
  size = std::bit_ceil(std::max(size, smallest));
  const auto rank = static_cast<std::size_t>(std::countr_zero(size));
  const os::locked lock{mutex_};
  if (size >= arch::page_size && idle_bytes_ + size > most_idle) {
    os::advise({address_of(at(offset)), size}, MADV_REMOVE);
    return emptied_[rank].push_back(offset);
  }
  if (size >= arch::page_size) idle_bytes_ += size;
  free_[rank].push_back(offset);
}

bool region::adopt(kept_descriptor& other) {
  if (fcntl(other.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0 ||
      mmap(pages.data(), pages.size, os::read_write, MAP_SHARED | MAP_NORESERVE | MAP_FIXED, other.get(),
           0) == MAP_FAILED)
    return false;
  os::advise(pages, MADV_DONTDUMP);
  os::advise(pages, MADV_DONTFORK);
  std::swap(file, other);
  return true;
}

void region::replace_lost_file() {
  const os::locked lock{mutex_};
  if (file.is_open()) return;
  kept_descriptor fresh{memfd_create("compart-zero-copy", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  if (!write_all(fresh.get(), {reinterpret_cast<const char*>(at(0)), used_}) || !adopt(fresh))
    os::die("the program closed compart's descriptors, and the zero-copy buffers cannot be moved: {}.",
            last_error());
}

void region::copy_for_child() {
  replace_lost_file();
  mutex_.lock();
  copy_ = kept_descriptor{memfd_create("compart-zero-copy", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  bool whole = copy_.is_open() && ftruncate(copy_.get(), static_cast<off_t>(used_)) == 0;
  for (off_t start = 0; whole && (start = lseek(file.get(), start, SEEK_DATA)) >= 0;) {
    const off_t end = lseek(file.get(), start, SEEK_HOLE);
    whole = lseek(copy_.get(), start, SEEK_SET) == start &&
            write_all(copy_.get(),
                      {reinterpret_cast<const char*>(at(0)) + start, static_cast<std::size_t>(end - start)});
    start = end;
  }
  if (!whole) copy_ = {};
}

void region::adopt_copy() {
  if (!adopt(copy_)) os::die("the zero-copy buffers could not be copied for a forked child.");
  drop_copy();
}

void region::drop_copy() {
  copy_ = {};
  mutex_.unlock();
}

}  // namespace compart::detail::remote
