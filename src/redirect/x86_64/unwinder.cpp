#include "../unwinder.hpp"

#include <libunwind.h>
#include <link.h>

#include <functional>
#include <map>
#include <memory>

#include "../edit_list.hpp"
#include "../safe_point.hpp"

namespace compart::detail {
namespace {

using stopped_threads = all_threads_stopped<listed_threads>;

// Unwinds from any registers, with the modules of this process and a stack that need not be real. Nothing
// that it reads can fault.
class unwinder {
 public:
  unwinder() {
    // Unlike the next call, this starts the library that has those accessors.
    unw_set_caching_policy(unw_local_addr_space, UNW_CACHE_GLOBAL);
    unw_accessors_t accessors = *unw_get_accessors(unw_local_addr_space);
    accessors.access_mem = [](unw_addr_space_t, unw_word_t address, unw_word_t* value, int, void* self) {
      return static_cast<unwinder*>(self)->read(address, *value) ? 0 : -UNW_EINVAL;
    };
    accessors.access_reg = [](unw_addr_space_t, unw_regnum_t number, unw_word_t* value, int, void* self) {
      return number <= UNW_X86_64_RIP     ? *value = static_cast<unwinder*>(self)->registers[number],
                                        0 : -UNW_EBADREG;
    };
    accessors.get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*, void*) { return -UNW_ENOINFO; };
    space_ = unw_create_addr_space(&accessors, 0);
    if (space_ == nullptr) refuse("libunwind cannot start");
#ifdef unw_set_iterate_phdr_function
    // From 1.8 on those accessors call this, and only the local space has it.
    unw_set_iterate_phdr_function(space_, dl_iterate_phdr);
#endif
  }
  unwinder(const unwinder&) = delete;
  unwinder& operator=(const unwinder&) = delete;
  ~unwinder() { unw_destroy_addr_space(space_); }

  bool start() { return unw_init_remote(&cursor, space_, this) == 0; }
  bool find_function(word address, unw_proc_info_t& found) {
    return unw_get_proc_info_by_ip(space_, address, &found, this) == 0;
  }

  word value_of(int number) {
    unw_word_t value = 0;
    unw_get_reg(&cursor, number, &value);
    return value;
  }

  word registers[UNW_X86_64_RIP + 1] = {};
  std::function<bool(word address, word& value)> read_stack;  // false for what is not the stack
  unw_cursor_t cursor{};

 private:
  bool read(word address, word& value) {
    if (read_stack && read_stack(address, value)) return true;
    const auto [page, is_new] =
        pages_.try_emplace(round_down(address, arch::page_size), arch::page_size + sizeof value);
    std::vector<std::byte>& bytes = page->second;
    if (is_new && stopped_threads::read_memory(page->first, bytes) == 0) bytes.clear();
    if (!bytes.empty()) std::memcpy(&value, &bytes[address - page->first], sizeof value);
    return !bytes.empty();
  }

  unw_addr_space_t space_;
  std::map<word, std::vector<std::byte>> pages_;
};

// One step with registers that hold their own numbers, and memory that holds its own addresses, shows the
// rule.
way_to_caller way_back_from(unwinder& walk, word address) {
  constexpr word is_loaded = word{1} << 62;
  const auto mark_of = [](word number) { return (number + 1) << 56 | word{1} << 40; };
  for (word number = 0; number < UNW_X86_64_RIP; ++number) walk.registers[number] = mark_of(number);
  walk.registers[UNW_X86_64_RIP] = address;
  walk.read_stack = [](word place, word& value) { return value = place | is_loaded, place >> 56 != 0; };
  if (!walk.start() || unw_step(&walk.cursor) < 0) return {};

  const word stack = walk.value_of(UNW_X86_64_RSP), base = (stack >> 56) - 1;
  if ((base != UNW_X86_64_RSP && base != UNW_X86_64_RBP) ||
      walk.value_of(UNW_X86_64_RIP) != ((stack - sizeof(word)) | is_loaded))
    return {};
  way_to_caller way{base == UNW_X86_64_RSP ? way_to_caller::base::rsp : way_to_caller::base::rbp,
                    static_cast<std::int32_t>(stack - mark_of(base)),
                    {}};
  std::int32_t* next = way.saved_at;
  for (const int number :
       {UNW_X86_64_RBX, UNW_X86_64_RBP, UNW_X86_64_R12, UNW_X86_64_R13, UNW_X86_64_R14, UNW_X86_64_R15}) {
    const word value = walk.value_of(number), offset = (value ^ is_loaded) - stack;
    if (value != mark_of(static_cast<word>(number)) &&
        offset != static_cast<word>(static_cast<std::int32_t>(offset)))
      return {};
    *next++ = value != mark_of(static_cast<word>(number)) ? static_cast<std::int32_t>(offset) : 0;
  }
  return way;
}

struct thread_picture {
  mcontext_t registers;
  std::span<const std::byte> stack;
};

void add_places(unwinder& walk, const thread_picture& thread, std::vector<word>& places) {
  constexpr int in_dwarfs_order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                     REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                     REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  std::ranges::transform(in_dwarfs_order, walk.registers,
                         [&](int each) { return static_cast<word>(thread.registers.gregs[each]); });
  // The frames that are further out, or on another stack, are those that last.
  walk.read_stack = [&](word place, word& value) {
    const word offset = place - walk.registers[UNW_X86_64_RSP];
    if (offset > thread.stack.size() || thread.stack.size() - offset < sizeof value) return false;
    std::memcpy(&value, &thread.stack[offset], sizeof value);
    return true;
  };
  if (!walk.start()) return;
  places.push_back(walk.value_of(UNW_X86_64_RIP));
  for (int depth = 0; depth < 10'000 && unw_step(&walk.cursor) > 0; ++depth)
    places.push_back(walk.value_of(UNW_X86_64_RIP) - 1);
}

}  // namespace

unwound_function function_around(word address) {
  unwinder walk;
  unw_proc_info_t found{};
  if (!walk.find_function(address, found) || address - found.start_ip >= found.end_ip - found.start_ip)
    return {};
  return {{found.start_ip, found.end_ip - found.start_ip}, found.lsda, way_back_from(walk, address)};
}

std::vector<word> places_of_other_threads(os::nanoseconds& longest_stop) {
  std::size_t most = 4;
  listed_threads::for_each([&](pid_t) { ++most; });
  std::vector<thread_picture> pictures;
  pictures.reserve(most);
  const address_range room =
      os::map_pages(0, most * stopped_threads::stack_depth, os::read_write, os::private_pages | MAP_POPULATE);
  if (room.size == 0) refuse("there is no room to look at the threads. {}", os::advice_on_mapping());
  const std::shared_ptr<void> mapped{room.data(), [&](void* start) { munmap(start, room.size); }};
  wire::edit_result result;
  {
    stopped_threads stopped{{}};
    for (const stopped_threads::thread& each : stopped.threads()) {
      if (!each.is_safe || pictures.size() == most) continue;
      const std::span copy{room.data() + pictures.size() * stopped_threads::stack_depth,
                           stopped_threads::stack_depth};
      pictures.push_back({each.registers, copy.first(stopped_threads::read_memory(each.stack, copy))});
    }
    result = {.stopped_for = stopped.release_all(), .obstacle = stopped.obstacle()};
  }
  longest_stop = std::max(longest_stop, edit_list::checked(result, 0));
  std::vector<word> places;
  unwinder walk;
  for (const thread_picture& each : pictures) add_places(walk, each, places);
  return places;
}

}  // namespace compart::detail
