#include "refusals.hpp"

namespace compart::diff {
namespace {

using kind = item::kind;

bool is_main(const item& function) { return function.symbol_name() == "main"; }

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

bool may_be_kept(const studied_build& in, const item& constant) {
  return constant.is_exported || std::ranges::any_of(constant.users, [&](const item* user) {
           return std::ranges::any_of(user->references, [&](const reference& each) {
             return in.target_of(*user, each) == &constant && in.flow.use_of(*user, each).escapes;
           });
         });
}

void check_constant(const builds& both, const item& old, const item& next) {
  const std::string_view symbol = next.symbol_name();
  if (symbol.starts_with("_ZT") && !symbol.starts_with("_ZTS"))
    refuse("the {} has changed, and existing objects point to the old one. {}", next.name(), way_out(both));
  // As with a literal, whoever has a pointer to the old string keeps that.
  const bool is_text = both.old.is_text(old) && both.next.is_text(next) && !old.is_exported;
  if (is_text || both.next.holds_labels(next) || symbol.starts_with("CSWTCH.") ||
      symbol.starts_with("reltable.") || !may_be_kept(both.old, old))
    return;
  refuse("the constant {} has changed, and the running program may hold pointers to the old one. {}",
         next.name(), way_out(both));
}

// Nothing but their order tells a function's static variables of one name apart.
void check_namesakes(const builds& both) {
  std::map<std::string, std::array<std::size_t, 2>> counts;
  for (const build* in : {static_cast<const build*>(&both.old), static_cast<const build*>(&both.next)}) {
    for (const item& each : in->items) {
      for (const item* user : each.is == kind::variable ? each.users : item_set{}) {
        const std::string key =
            fmt::format("{} in {}", demangled(stem_of(each.symbol_name())), demangled(user->symbol_name()));
        if (stem_of(each.symbol_name()) != each.symbol_name() || both.old.file.is_from_clang)
          ++counts[key][in == &both.old ? 0 : 1];
      }
    }
  }
  for (const auto& [key, count] : counts) {
    if (count[0] == count[1] || count[0] == 0 || count[1] == 0) continue;
    refuse(
        "a reference cannot be matched: there were {} variables named {}, and now there are {}. Give a new "
        "one another name. If they are "
        "pieces of one variable, which clang keeps only as far as they are used, use a new variable instead",
        count[0], key, count[1]);
  }
}

// Null where the loader fills in another module's.
std::vector<const item*> listed_functions(const build& in, std::initializer_list<Elf64_Word> types) {
  std::map<word, word> relocated;
  for (const elf_relocation& each : in.file.relocations)
    relocated[each.place] = each.symbol != nullptr ? each.symbol->range.begin : each.addend;
  std::vector<const item*> listed;
  for (const elf_section& section : in.file.sections) {
    if (std::ranges::find(types, section.type) == types.end()) continue;
    for (word place = section.range.begin; place < section.range.end(); place += sizeof(word))
      listed.push_back(in.item_at(relocated.contains(place) ? relocated[place] : in.file.word_at(place)));
  }
  std::erase(listed, nullptr);
  return listed;
}

// What runs before main, and at no other time.
item_set start_up_code(const build& in) {
  const std::vector<const item*> listed = listed_functions(in, {SHT_PREINIT_ARRAY, SHT_INIT_ARRAY});
  item_set found{listed.begin(), listed.end()};
  for (const word each : in.file.start_up_code) {
    if (const item* named = in.item_at(each)) found.insert(named);
  }
  for (const item& each : in.items) {
    if (std::ranges::any_of(each.symbols,
                            [](const elf_symbol* symbol) { return symbol->type == STT_GNU_IFUNC; }))
      found.insert(&each);
  }
  for (std::size_t known = 0; known != found.size();) {
    known = found.size();
    for (const item& each : in.items) {
      if (each.is == kind::function && !each.has_unknown_callers() && !each.users.empty() &&
          std::ranges::all_of(each.users, [&](const item* user) { return found.contains(user); }))
        found.insert(&each);
    }
  }
  return found;
}

void check_lists(const builds& both, std::initializer_list<Elf64_Word> types, const char* what) {
  const std::vector<const item*> before = listed_functions(both.old, types),
                                 after = listed_functions(both.next, types);
  const auto [old, next] = std::ranges::mismatch(before, after, [&](const item* left, const item* right) {
    return both.pairs.are_paired(*left, *right);
  });
  if (old == before.end() && next == after.end()) return;
  refuse("the {} has changed: the list that the loader has read differs at {}. {}", what,
         (next != after.end() ? *next : *old)->name(), way_out(both));
}

}  // namespace

// One with no way back and no loop only ends the program, or throws.
bool may_never_return(const studied_build& in, const item& function) {
  const auto loops = [&](const reference& each) {
    return each.is_for == reference::use::branch && each.target < each.place &&
           function.range.contains(each.target) && in.flow.is_in_loop(function, each.instruction);
  };
  return is_main(function) ||
         (!in.flow.can_return(function) && std::ranges::any_of(function.references, loops));
}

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

void check_data(const builds& both, const comparison& compared, const item& next) {
  for (const item* old : both.pairs.partners_of(next)) {
    if (old->is == kind::constant && next.is == kind::constant) {
      if (compared.differ(*old, next)) check_constant(both, *old, next);
      continue;
    }
    if (old->range.size != next.range.size)
      refuse("the size of the variable {} has changed from {} to {} bytes{}. {}", next.name(),
             old->range.size, next.range.size,
             both.old.file.is_from_clang && old->range.size == 1
                 ? ", perhaps since clang gives one byte to a variable that has only two values"
                 : "",
             way_out(both));
    if (compared.differ(*old, next))
      refuse("the first value of the variable {} has changed. {}", next.name(), way_out(both));
    if (!old->is_writable && next.is_writable)
      refuse("{} is a constant in the running build. {}", next.name(), way_out(both));
    const std::string before = both.old.debug.type_of_variable(old->range.begin),
                      after = both.next.debug.type_of_variable(next.range.begin);
    if (!before.empty() && !after.empty() && !are_read_alike(before, after))
      refuse("the type of the variable {} has changed from {} to {}. {}", next.name(), before, after,
             way_out(both));
  }
}

void check_all_data(const builds& both, const comparison& compared, selection& chosen) {
  const auto is_unpaired_state = [&](const item& each) {
    return each.is == kind::variable && both.pairs.partners_of(each).empty() &&
           !each.symbol_name().starts_with("DW.ref.");
  };
  check_namesakes(both);
  std::map<std::size_t, const item*> gone;
  for (const item& each : both.old.items) {
    if (is_unpaired_state(each)) gone[each.range.size] = &each;
  }
  for (const item& each : both.next.items) {
    if (each.is == kind::variable || each.is == kind::constant) check_data(both, compared, each);
    if (is_unpaired_state(each) && gone.contains(each.range.size)) {
      refuse(
          "the variable {} is gone and {} is new, so a reference cannot be matched: if they are one, its "
          "value would be lost. Keep "
          "its name and its place",
          gone[each.range.size]->name(), each.name());
    }
    if (is_unpaired_state(each) &&
        both.old.debug.optimised_away.contains(both.next.debug.name_of_variable(each.range.begin)))
      chosen.warn(
          "the running build has optimised the variable {} away, so what the program has stored in it is "
          "lost, and it starts with its first value",
          each.name());
    if (is_unpaired_state(each) &&
        std::ranges::any_of(each.users, [](const item* user) { return is_main(*user); }))
      chosen.warn("main uses the new variable {}, and what main has done by now will not be done again",
                  each.name());
  }
  // Code finds the entries of such a section by its bounds, and not by their names.
  for (const elf_symbol& each : both.next.file.symbols) {
    if (!each.name.starts_with("__start_")) continue;
    const std::string name = each.name.substr(std::strlen("__start_"));
    const elf_section *before = both.old.file.section_named(name),
                      *after = both.next.file.section_named(name);
    if (after == nullptr || after->is_code) continue;
    const bool has_changes = std::ranges::any_of(both.next.items, [&](const item& entry) {
      return entry.is_named_data() && after->range.contains(entry.range.begin) && compared.is_changed(entry);
    });
    if (before == nullptr || before->range.size != after->range.size || has_changes)
      refuse("the entries of the section {:?} have changed. {}", name, way_out(both));
  }
}

void check_start_up(const builds& both, const comparison& compared, selection& chosen) {
  if (!chosen.is_partial) {
    check_lists(both, {SHT_PREINIT_ARRAY, SHT_INIT_ARRAY}, "start-up code");
    check_lists(both, {SHT_FINI_ARRAY}, "code that runs at exit");
  }
  for (const item* each : start_up_code(both.next)) {
    const change* found = chosen.find(*each);
    const bool is_new = !chosen.is_partial && both.pairs.partners_of(*each).empty();
    if (is_new || (found != nullptr && !found->has_only_moved && compared.is_changed(*each)))
      refuse("the start-up code has changed: {} has run already, and will not run again. {}", each->name(),
             way_out(both));
  }
  for (const change& each : chosen.redirected) {
    if (!each.has_only_moved && may_never_return(both.old, *each.old))
      chosen.warn("{} has changed, and may never return. A call of it that is running keeps the old code",
                  each.old->name());
  }
}

}  // namespace compart::diff
