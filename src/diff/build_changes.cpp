#include "refusals.hpp"

namespace compart::diff {
namespace {

const elf_symbol* symbol_starting(const build& in, std::string_view prefix) {
  for (const auto* list : {&in.file.dynamic_symbols, &in.file.symbols}) {
    for (const elf_symbol& each : *list) {
      if (each.name.starts_with(prefix) && (each.is_defined || each.binding != STB_WEAK)) return &each;
    }
  }
  return nullptr;
}

void check_sanitizers(const builds& both) {
  for (const auto& [prefix, name] :
       {std::pair{"__asan_init", "AddressSanitizer"}, std::pair{"__tsan_init", "ThreadSanitizer"},
        std::pair{"__msan_init", "MemorySanitizer"}}) {
    if (symbol_starting(both.next, prefix) == nullptr || symbol_starting(both.old, prefix) != nullptr)
      continue;
    refuse(
        "{:?} is built with {}, which cannot be loaded late: it must see every allocation from the start. "
        "Use "
        "-fsanitize=undefined, or compart harden for a library",
        both.next.file.path, name);
  }
  const elf_symbol* handler = symbol_starting(both.next, "__ubsan_handle_");
  if (handler != nullptr && handler->is_defined && !has_ubsan(both.old)) {
    refuse(
        "{:?} has UBSan's runtime inside it, and that would never be started. Link it with -shared-libsan "
        "-Wl,-rpath,$(clang --print-runtime-dir)",
        both.next.file.path);
  }
}

// Code has their offsets as plain numbers.
std::map<std::string, std::string> thread_local_data(const build& in) {
  std::map<word, word> pointers;
  const Elf64_Phdr segment = in.file.segment(PT_TLS);
  for (const elf_relocation& each :
       segment.p_filesz != 0 ? std::span{in.file.relocations} : std::span<const elf_relocation>{})
    pointers[each.place] = each.addend;
  std::map<std::string, std::string> all;
  for (const elf_symbol& each : in.file.symbols) {
    if (each.type != STT_TLS || each.range.size == 0) continue;
    const word start = segment.p_vaddr + each.range.begin;
    std::string value{each.range.begin < segment.p_filesz ? in.file.bytes({start, each.range.size}) : ""};
    std::string targets;
    for (word offset = 0; offset + sizeof(word) <= value.size(); offset += sizeof(word)) {
      const word target = pointers.contains(start + offset) ? pointers[start + offset]
                          : in.file.has_fixed_address       ? in.file.word_at(start + offset)
                                                            : 0;
      if (target == 0 || in.file.section_at(target) == nullptr) continue;
      const item* found = in.item_at(target);
      targets += found != nullptr && !found->symbols.empty() ? stem_of(found->symbol_name())
                                                             : std::string{in.text_at(target).value_or("")};
      value.replace(offset, sizeof(word), sizeof(word), '\0');
    }
    all[demangled(stem_of(each.name))] += fmt::format(
        "{} {} {} {} {};", each.range.begin, each.range.size,
        in.file.is_library ? 0 : detail::round_up(segment.p_memsz, std::max<word>(segment.p_align, 1)), value,
        targets);
  }
  return all;
}

void check_thread_local_data(const builds& both) {
  auto before = thread_local_data(both.old), after = thread_local_data(both.next);
  for (const auto& [name, facts] : after) {
    if (!before.contains(name))
      refuse("the thread-local variable {} is new, and running threads have no room for it. {}", name,
             way_out(both));
  }
  for (const auto& [name, facts] : after) {
    if (before[name] != facts)
      refuse("the thread-local variable {} has moved, or has another size or first value. {}", name,
             way_out(both));
  }
}

}  // namespace

bool has_ubsan(const build& checked) { return symbol_starting(checked, "__ubsan_handle_") != nullptr; }

void check_builds(const builds& both) {
  const elf_input &old = both.old.file, &next = both.next.file;
  if (old.build_id.empty())
    refuse(
        "{:?} has no build ID, so nothing would show that it is the build that runs. Link it with "
        "-Wl,--build-id",
        old.path);
  if (old.is_library != next.is_library || old.has_fixed_address != next.has_fixed_address)
    refuse("{:?} and {:?} are not linked alike: each must be a library, a PIE, or an executable without PIE",
           old.path, next.path);
  if (old.soname != next.soname)
    refuse("they are not builds of one library: the sonames are {:?} and {:?}", old.soname, next.soname);
  check_sanitizers(both);
  check_thread_local_data(both);
}

}  // namespace compart::diff
