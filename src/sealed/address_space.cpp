#include "address_space.hpp"

#include <sys/random.h>

#include <compart/marshal/copying.hpp>

namespace compart::detail::remote::sealed {
namespace {

constexpr std::size_t gibibyte = std::size_t{1} << 30, slot_size = std::size_t{1} << compartment_bits,
                      slot_count = 256;
constexpr std::size_t most_shift = 4 * gibibyte, heap_size = 8 * gibibyte, mappings_size = 20 * gibibyte,
                      stacks_size = 12 * gibibyte, rooms_size = 20 * gibibyte;
static_assert(most_shift + heap_size + mappings_size + stacks_size + rooms_size == slot_size);

constinit std::atomic<bool> taken_slots[slot_count];

// A limit on address space may keep us from seeing.
bool seems_unused(address_range range) {
  const address_range probe = os::map_pages(range.begin, range.size, PROT_NONE, os::private_pages);
  return probe.size != 0 ? munmap(probe.data(), probe.size) == 0 : errno != EEXIST;
}

address_range whole_pages(word place, std::size_t size) {
  return {place, round_up(std::min(size, slot_size), arch::page_size)};
}

}  // namespace

// Below the C library, since older kernels trap the system calls of all that is lower. The second place is
// above AddressSanitizer's shadow.
address_range address_space::choose_window() {
  for (const word begin : {word{0x01} << 40, word{0x11} << 40}) {
    const address_range window{begin, slot_count * slot_size};
    if (window.end() < address_of(&errno) && seems_unused({begin, slot_size})) return window;
  }
  refuse("the addresses that compartments need are taken, as they are under ThreadSanitizer");
}

address_space::slot::slot() {
  for (; index_ < slot_count; ++index_) {
    if (taken_slots[index_].exchange(true)) continue;
    start_ = compart_sealed_table.window + index_ * slot_size;
    if (word random = 0; seems_unused({start_, slot_size})) {
      (void)getrandom(&random, sizeof random, GRND_NONBLOCK);
      start_ += round_down(random % most_shift, arch::page_size);
      return;
    }
    taken_slots[index_] = false;
  }
  refuse("the process has {} compartments already", slot_count);
}

address_space::slot::~slot() { taken_slots[index_] = false; }

address_space::address_space(int own_key)
    : piece_pool{0},
      key{own_key},
      heap_{slot_.start(), heap_size},
      mappings_{heap_.room().end(), mappings_size},
      stacks_{mappings_.room().end(), stacks_size},
      rooms_{stacks_.room().end(), rooms_size},
      break_{heap_.room().begin} {}

std::size_t address_space::size_from(word address) const {
  return rooms_.size_from(address) + stacks_.size_from(address) + heap_.size_from(address) +
         mappings_.size_from(address);
}

bool address_space::try_read(void* to, word from, std::size_t size) const {
  open_sealing_key(key);
  return holds({from, size}) && until_fault([&] { std::memcpy(to, bytes_at(from), size); });
}

bool address_space::try_write(word to, const void* from, std::size_t size) const {
  open_sealing_key(key);
  return holds({to, size}) && until_fault([&] { std::memcpy(bytes_at(to), from, size); });
}

breach address_space::breach_at(arch::memory_access access, word address) const {
  return breach_by_access(access, address, false,
                          size_from(address) != 0  ? "a guard page or protected memory"
                          : os::is_mapped(address) ? "memory that is not its own"
                                                   : "unmapped memory");
}

void address_space::read(void* to, word from, std::size_t size) const {
  if (try_read(to, from, size)) return;
  const address_range own{from, std::min(size, size_from(from))};
  throw breach_at(arch::memory_access::read, from + readable_part(own));
}

void address_space::write(word to, std::string_view bytes) const {
  if (!try_write(to, bytes.data(), bytes.size())) throw breach_at(arch::memory_access::write, to);
}

std::size_t address_space::length_of(word text, std::size_t limit) const {
  open_sealing_key(key);
  const address_range own{text, std::min(limit, size_from(text))};
  std::size_t length = 0;
  if (until_fault([&] { length = strnlen(reinterpret_cast<const char*>(text), own.size); }) &&
      (length < own.size || length == limit))
    return length;
  throw breach_at(arch::memory_access::read, text + readable_part(own));
}

// Code that may only be executed would get a key of the kernel's.
bool address_space::open(address_range pages, int protection) const {
  constexpr int known = PROT_READ | PROT_WRITE | PROT_EXEC;
  return pkey_mprotect(pages.data(), pages.size, protection & known, key) == 0;
}

bool address_space::has_room_for(std::size_t more) const {
  const std::size_t limit = static_cast<std::size_t>(process().helper_mebibytes) << 20;
  return more <= limit && mappings_.taken() + (break_ - heap_.room().begin) <= limit - more;
}

long address_space::map(word place, std::size_t size, int protection, int flags, int file, off_t offset) {
  const bool is_fixed = (flags & MAP_FIXED) != 0;
  address_range pages = whole_pages(place, size);
  if (size == 0 || (flags & (MAP_FIXED_NOREPLACE | MAP_32BIT)) != 0) return -EINVAL;
  const os::locked lock{mutex_};
  if (is_fixed && !mappings_.holds(pages)) return -ENOMEM;
  if (!is_fixed) pages = has_room_for(pages.size) ? mappings_.take(pages.size) : address_range{};
  if (pages.size == 0) return -ENOMEM;
  // It has key 0 until it is opened.
  const bool is_reserved_enough =
      !is_fixed && (flags & (MAP_ANONYMOUS | MAP_TYPE)) == (MAP_ANONYMOUS | MAP_PRIVATE);
  const int kind = flags & (MAP_TYPE | MAP_ANONYMOUS | MAP_NORESERVE);
  if ((is_reserved_enough ||
       replace_pages(pages, protection, kind, file, static_cast<std::size_t>(offset))) &&
      open(pages, protection))
    return static_cast<long>(pages.begin);
  const int error = errno;
  mappings_.give_back(pages);
  return -error;
}

long address_space::unmap(word place, std::size_t size) {
  const address_range pages = whole_pages(place, size);
  const os::locked lock{mutex_};
  if (place % arch::page_size != 0 || size == 0 || !mappings_.holds(pages)) return -EINVAL;
  mappings_.give_back(pages);
  return 0;
}

long address_space::remap(word place, std::size_t size, std::size_t wanted, int flags) {
  const address_range old = whole_pages(place, size);
  wanted = whole_pages(0, wanted).size;
  const os::locked lock{mutex_};
  if (place % arch::page_size != 0 || wanted == 0 || (flags & ~MREMAP_MAYMOVE) != 0 || !mappings_.holds(old))
    return -EINVAL;
  if (wanted < old.size) mappings_.give_back({place + wanted, old.size - wanted});
  if (wanted <= old.size) return static_cast<long>(place);
  const address_range moved =
      flags != 0 && has_room_for(wanted - old.size) ? mappings_.take(wanted) : address_range{};
  if (moved.size == 0) return -ENOMEM;
  const bool has_moved =
      syscall(SYS_mremap, place, old.size, wanted, MREMAP_MAYMOVE | MREMAP_FIXED, moved.begin) != -1;
  const int error = errno;
  mappings_.give_back(has_moved ? old : moved);
  return has_moved ? static_cast<long>(moved.begin) : -error;
}

long address_space::protect(word place, std::size_t size, int protection) {
  const address_range pages = whole_pages(place, size);
  const os::locked lock{mutex_};
  return size == 0 ? 0 : !is_librarys(pages) ? -ENOMEM : open(pages, protection) ? 0 : -errno;
}

// Other advice changes no result, or would change what the application's fork gets.
long address_space::advise(word place, std::size_t size, int advice) {
  const address_range pages = whole_pages(place, size);
  if (size != 0 && !is_librarys(pages)) return -ENOMEM;
  const bool is_followed = advice <= MADV_DONTNEED || advice == MADV_FREE || advice == MADV_WIPEONFORK ||
                           advice == MADV_DONTDUMP || advice == MADV_HUGEPAGE || advice == MADV_NOHUGEPAGE;
  return !is_followed ? -EINVAL : madvise(pages.data(), pages.size, advice) == 0 ? 0 : -errno;
}

word address_space::set_break(word wanted) {
  const os::locked lock{mutex_};
  if (!heap_.room().contains(wanted)) return break_;
  const word had = round_up(break_, arch::page_size), needed = round_up(wanted, arch::page_size);
  if (needed > had &&
      !(has_room_for(needed - had) && heap_.extend(needed - heap_.room().begin) && open({had, needed - had})))
    return break_;
  if (needed < had) heap_.give_back({needed, had - needed});
  return break_ = wanted;
}

void address_space::close_mappings() const {
  os::protect({mappings_.room().begin, mappings_.size_from(mappings_.room().begin)}, PROT_NONE);
}

address_range address_space::take_stack(std::size_t size) {
  const os::locked lock{mutex_};
  const address_range whole = stacks_.take(stack_guard_size + size),
                      stack{whole.begin + stack_guard_size, size};
  if (whole.size == 0 || !open(stack))
    throw unsupported{fmt::format("there is no room for its stack. {}", os::advice_on_mapping())};
  if (size >= arch::huge_page_size) os::advise(stack, MADV_NOHUGEPAGE);
  return stack;
}

void address_space::give_back_stack(address_range stack) {
  const os::locked lock{mutex_};
  stacks_.give_back({stack.begin - stack_guard_size, stack_guard_size + stack.size});
}

}  // namespace compart::detail::remote::sealed
