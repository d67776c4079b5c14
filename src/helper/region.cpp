#include "region.hpp"

namespace compart::detail::remote {

region::region(const char* name, std::size_t reserved, std::size_t room,
               shared_memory::without_file otherwise)
    : piece_pool{round_up(reserved, arch::page_size)},
      memory{name, round_up(reserved, arch::page_size) + room, round_up(reserved, arch::page_size),
             otherwise} {}

std::byte* region::reach(std::size_t offset, std::size_t size) {
  if (offset + size > memory.mapped().size) {
    const os::locked lock{mutex_};
    if (!memory.extend(offset + size))
      throw unsupported{fmt::format("its shared memory cannot grow. {}", os::advice_on_mapping())};
  }
  return memory.at(offset);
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
