#include "region.hpp"

#include <bit>

namespace compart::detail::remote {

region::region(const char* name, std::size_t reserved, std::size_t room,
               shared_memory::without_file otherwise)
    : memory{name, round_up(reserved, arch::page_size) + room, round_up(reserved, arch::page_size),
             otherwise},
      used_{round_up(reserved, arch::page_size)} {}

std::byte* region::reach(std::size_t offset, std::size_t size) {
  if (offset + size > memory.mapped().size) {
    const os::locked lock{mutex_};
    if (!memory.extend(offset + size))
      throw unsupported{fmt::format("its shared memory cannot grow. {}", os::advice_on_mapping())};
  }
  return memory.at(offset);
}

region::piece region::take(std::size_t size) {
  size = std::bit_ceil(std::clamp(size, smallest, 2 * memory.capacity()));
  const auto rank = static_cast<std::size_t>(std::countr_zero(size));
  const os::locked lock{mutex_};
  for (call_vector<std::size_t>* list : {&free_[rank], &emptied_[rank]}) {
    if (list->empty()) continue;
    const std::size_t offset = list->back();
    list->pop_back();
    if (list == &free_[rank] && size >= arch::page_size) idle_bytes_ -= size;
    return {offset, size};
  }
  const std::size_t start = used_, end = start + std::max(size, arch::page_size) + arch::page_size;
  if (!memory.extend(end)) return {};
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
    os::advise({address_of(memory.at(offset)), size}, MADV_REMOVE);
    return emptied_[rank].push_back(offset);
  }
  if (size >= arch::page_size) idle_bytes_ += size;
  free_[rank].push_back(offset);
}

void region::replace_lost_file() {
  const os::locked lock{mutex_};
  if (!memory.has_lost_file()) return;
  memory.make_copy(used_);
  if (!memory.adopt_copy())
    os::die("the program closed compart's descriptors, and the zero-copy buffers cannot be moved: {}.",
            last_error());
}

void region::copy_for_child() {
  mutex_.lock();
  memory.make_copy(used_);
}

void region::adopt_copy() {
  if (!memory.adopt_copy()) os::die("the zero-copy buffers could not be copied for a forked child.");
  drop_copy();
}

void region::drop_copy() {
  memory.drop_copy();
  mutex_.unlock();
}

}  // namespace compart::detail::remote
