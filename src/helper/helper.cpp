#include "helper.hpp"

#include <compart/runtime/library_stack.hpp>

namespace compart::detail::remote {

namespace {

// A helper can ask for a copy that is huge and never touched, and writing zeros would make all of it
// resident.
void wipe(const piece_pool& pool, std::byte* bytes, std::size_t size) {
  constexpr std::size_t most_written = std::size_t{16} << 20;
  const word first = round_up(address_of(bytes), arch::page_size),
             end = round_down(address_of(bytes) + size, arch::page_size);
  if (size <= most_written || !pool.empty({first, end - first})) return explicit_bzero(bytes, size);
  explicit_bzero(bytes, first - address_of(bytes));
  explicit_bzero(bytes_at(end), address_of(bytes) + size - end);
}

}  // namespace

void lifetime_of_helper::take_back(const room& lent) const {
  const std::shared_ptr<helper> owner = running.lock();
  if (owner == nullptr || owner->is_over()) return;
  wipe(owner->rooms(), lent.bytes, lent.secret_bytes);
  if (owner->group != nullptr) owner->group->give_back(lent);
  owner->rooms().give_back(lent.piece.begin, lent.piece.size);
}

std::vector<std::shared_ptr<helper>> with_group(const std::shared_ptr<helper>& leader) {
  std::vector all{leader};
  if (leader->group != nullptr) leader->group->add_members_to(all);
  return all;
}

helper::helper(const char* library_name, const helper_policy& policy, const part_in_lockstep& part)
    : library{library_name},
      variant{part.variant},
      variant_name{part.variant != nullptr ? part.variant->name : ""},
      file_rights{policy.files},
      rank{part.rank},
      mirrored{part.mirrored},
      has_sanitizer{part.variant != nullptr && part.variant->runtime.size != 0} {}

// As deep as the caller's own, but stacks count against the helper's memory limit. So only the first few get
// that, and a quarter of the limit between them.
std::size_t helper::stack_size_of_worker(std::size_t index) {
  constexpr std::size_t least = std::size_t{2} << 20, first_few = 16;
  const std::size_t share = (static_cast<std::size_t>(process().helper_mebibytes) << 20) / 4 / first_few;
  const std::size_t most =
      std::min<std::size_t>({share, os::limit_on(RLIMIT_AS).rlim_max / 16 / first_few, growing_stack_size});
  const std::size_t wanted = std::max<std::size_t>(os::limit_on(RLIMIT_STACK).rlim_cur, library_stack_size);
  return index <= first_few ? round_up(std::max(least, std::min(wanted, most)), arch::page_size) : least;
}

breach breach_by_access(arch::memory_access access, word address, bool is_stack_overflow, const char* what) {
  constexpr const char* verbs[] = {"read", "write", "execution"};
  const char* verb = verbs[static_cast<std::size_t>(access) % std::size(verbs)];
  breach found{violation_kind::crash, fmt::format("crash on {} of {} at {:#x}", verb, what, address),
               address};
  if (in_safe(address)) {
    found = {violation_kind::safe_access, fmt::format("{} of SAFE at {:#x}", verb, address), address};
  } else if (is_stack_overflow) {
    found = {violation_kind::stack_overflow, fmt::format("stack overflow at {:#x}", address), address};
  }
  found.access = access;
  return found;
}

breach breach_by_signal(int signal) {
  if (signal == SIGABRT) return {violation_kind::abort, "it called abort"};
  return {violation_kind::crash, fmt::format("crash by SIG{}", name_of_signal(signal))};
}

const char* name_of_signal(int signal) {
  return sigabbrev_np(signal) != nullptr ? sigabbrev_np(signal) : "?";
}

}  // namespace compart::detail::remote
