#include "piece_pool.hpp"

#include <bit>

namespace compart::detail::remote {

piece_pool::piece piece_pool::take(std::size_t size) {
  size = std::bit_ceil(std::clamp(size, smallest, 2 * capacity()));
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
  if (!extend(end)) return {};
  used_ = end;
  return made_.emplace_back(piece{start, size, true});
}

std::vector<piece_pool::piece> piece_pool::pieces_since(std::size_t count) {
  const os::locked lock{mutex_};
  return {made_.begin() + static_cast<std::ptrdiff_t>(count), made_.end()};
}

void piece_pool::share_rest_of_page(const piece& taken) {
  for (std::size_t offset = taken.size; offset < arch::page_size; offset += taken.size)
    give_back(taken.offset + offset, taken.size);
}

void piece_pool::give_back(std::size_t offset, std::size_t size) {
  size = std::bit_ceil(std::max(size, smallest));
  const auto rank = static_cast<std::size_t>(std::countr_zero(size));
  const os::locked lock{mutex_};
  if (size >= arch::page_size && idle_bytes_ + size > most_idle) {
    (void)empty({address_of(at(offset)), size});
    return emptied_[rank].push_back(offset);
  }
  if (size >= arch::page_size) idle_bytes_ += size;
  free_[rank].push_back(offset);
}

}  // namespace compart::detail::remote
