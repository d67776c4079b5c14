#include "address_space.hpp"

namespace compart::detail::remote::sealed {

bool replace_pages(address_range pages, int protection, int flags, int file, std::size_t offset) {
  if (syscall(SYS_mmap, pages.begin, pages.size, protection, flags | MAP_FIXED, file, offset) != -1)
    return true;
  if (errno != EAGAIN) return false;
  // After mlockall the kernel weighs both the old pages and the new against the limit.
  munmap(pages.data(), pages.size);
  if (os::map_even_unlocked(pages.begin, pages.size, protection, flags, file, offset).size != 0) return true;
  const os::errno_keeper keeper;
  os::reserve(pages.size, pages.begin);
  return false;
}

stretch::~stretch() {
  if (reserved_ != 0) munmap(room_.data(), reserved_);
}

bool stretch::extend(std::size_t end) {
  constexpr std::size_t step = std::size_t{1} << 20;
  const std::size_t had = reserved_;
  if (end <= had) return true;
  errno = ENOMEM;
  if (end > room_.size || os::reserve(round_up(end, step) - had, room_.begin + had).size == 0) return false;
  reserved_.store(round_up(end, step), std::memory_order_release);
  return true;
}

address_range stretch::take(std::size_t size) {
  const auto fits = [&](const auto& hole) { return hole.second - hole.first >= size; };
  if (const auto found = std::ranges::find_if(holes_, fits); found != holes_.end()) {
    const auto [begin, end] = *found;
    holes_.erase(found);
    if (begin + size != end) holes_[begin + size] = end;
    free_bytes_ -= size;
    return {begin, size};
  }
  if (!extend(top_ + std::min(size, room_.size + 1))) return {};
  return {room_.begin + std::exchange(top_, top_ + size), size};
}

void stretch::give_back(address_range pages) {
  replace_pages(pages, PROT_NONE, os::private_pages);
  const word top = room_.begin + top_;
  word begin = std::min(pages.begin, top), end = std::min(pages.end(), top);
  auto next = holes_.upper_bound(begin);
  if (next != holes_.begin() && std::prev(next)->second >= begin) --next;
  while (next != holes_.end() && next->first <= end) {
    begin = std::min(begin, next->first);
    end = std::max(end, next->second);
    free_bytes_ -= next->second - next->first;
    next = holes_.erase(next);
  }
  if (end == top) {
    top_ = begin - room_.begin;
  } else {
    holes_[begin] = end;
    free_bytes_ += end - begin;
  }
}

}  // namespace compart::detail::remote::sealed
