#include "patch_image.hpp"

namespace compart::diff {

using detail::round_down;
using detail::round_up;
using detail::arch::page_size;

patch_image::patch_image(const elf_input& from)
    : source{from}, slots_{round_up(from.extent().end(), page_size)} {
  end_ = slots_ + page_size;
  // So that an offset in a backtrace is one in the new build.
  pages[from.extent().begin].flags = PF_R;
}

patch_image::page& patch_image::page_at(word address) {
  page& found = pages[round_down(address, page_size)];
  for (const Elf64_Phdr& each : source.segments) {
    if (each.p_type == PT_LOAD && address - each.p_vaddr < each.p_memsz) found.flags |= each.p_flags;
  }
  return found;
}

void patch_image::keep(address_range range) {
  for (word address = range.begin; address < range.end(); address = round_up(address + 1, page_size))
    page_at(address);
  write(range.begin, source.bytes(range));
}

void patch_image::write(word address, std::string_view bytes) {
  while (!bytes.empty()) {
    page& changed = page_at(address);
    // What is not taken of the code must not run.
    if (changed.bytes.empty()) changed.bytes.assign(page_size, (changed.flags & PF_X) != 0 ? '\xCC' : '\0');
    const std::size_t size = bytes.copy(&changed.bytes[address % page_size], page_size - address % page_size);
    address += size;
    bytes.remove_prefix(size);
  }
}

word patch_image::append(std::string_view bytes, Elf64_Word flags, std::size_t alignment) {
  const word start = round_up(end_, std::exchange(last_flags_, flags) == flags ? alignment : page_size);
  end_ = start + bytes.size();
  for (word each = round_down(start, page_size); each < end_; each += page_size) pages[each].flags = flags;
  write(start, bytes);
  return start;
}

word patch_image::slot_for(const elf_symbol& symbol) {
  const auto [found, is_new] = slot_of_.try_emplace(&symbol, slots_ + slot_of_.size() * sizeof(word));
  if (found->second == slots_ + page_size)
    refuse("it uses more than {} new variables of other modules", page_size / sizeof(word));
  pages[slots_].flags = PF_R | PF_W;
  imports[found->second] = {&symbol, R_X86_64_GLOB_DAT, 0, {}};
  return found->second;
}

void patch_image::fix(word place, plan::form as, word from, const destination& to) {
  std::string bytes(as == plan::form::absolute64 ? 8 : 4, '\0');
  if (as == plan::form::relative32 && to.of == plan::base::own) {
    if (!plan::store_address(bytes.data(), as, to.value, from))
      refuse("the new build is too large: it spans more than 2 GiB");
  } else {
    fixups[place] = {as, from, to};
    // So that tools can read the file's tables as it is.
    if (to.of == plan::base::own) plan::store_address(bytes.data(), as, to.value - source.extent().begin, 0);
  }
  write(place, bytes);
}

}  // namespace compart::diff
