#include "differ.hpp"

#include <fmt/ranges.h>

#include <compart/live/patch_file.hpp>
#include <compart/os/elf_module.hpp>

#include "edits.hpp"
#include "refusals.hpp"

namespace compart::diff {
namespace {

using detail::patch_claim;

std::string module_name(const elf_input& file) {
  return file.soname.empty() ? std::string{detail::os::file_name(file.path)} : file.soname;
}

std::string claim_note(patch_claim::type of, const std::string& subject, const std::string& text) {
  const auto printable = [](std::string characters) {
    std::ranges::replace_if(
        characters, [](char each) { return each < ' ' || each > '~'; }, '?');
    return characters;
  };
  std::vector<patch_claim> claim{{of, {}, {}, {}}};
  detail::append(claim[0].library, detail::program_name);
  detail::append(claim[0].function, printable(subject));
  detail::append(claim[0].text, printable(text));
  return note_of(detail::patch_note_owner, detail::code_patch_format, bytes_of(claim));
}

std::string notes_for(const builds& both, const selection& chosen, const linker& linked,
                      const running_changes& changes) {
  std::string notes = claim_note(patch_claim::type::build_ids, both.old.file.soname, both.old.file.build_id);
  for (const change& each : chosen.redirected)
    notes += claim_note(patch_claim::type::replaced, "", each.old->name());
  for (const auto& [table, content] : {std::pair{plan::table::edits, bytes_of(changes.edits)},
                                       std::pair{plan::table::functions, bytes_of(changes.functions)},
                                       std::pair{plan::table::variables, bytes_of(linked.variables)},
                                       std::pair{plan::table::names, std::string_view{changes.names}}})
    notes += note_of(plan::note_owner, static_cast<Elf64_Word>(table), content);
  return notes;
}

std::string listing_of(const builds& both, const selection& chosen, const linker& linked) {
  std::vector<std::string> changed, functions, strings, variables, constants, imports;
  const auto was_there = [&](const item& next) {
    return std::ranges::find(both.old.file.symbols, next.symbol_name(), &elf_symbol::name) !=
           both.old.file.symbols.end();
  };
  for (const change& each : chosen.redirected)
    changed.push_back(each.next->name() + (each.has_only_moved ? " (only its line numbers)" : ""));
  for (const item* each : linked.taken) {
    const bool is_new = both.pairs.partners_of(*each).empty();
    if (each->is == item::kind::function && is_new)
      (was_there(*each) ? changed : functions).push_back(each->name());
    if (each->is == item::kind::variable && !each->symbol_name().starts_with("DW.ref."))
      variables.push_back(each->name());
    if (each->is == item::kind::constant &&
        (is_new || both.old.content(*both.pairs.partner_of(*each)) != both.next.content(*each)))
      constants.push_back(each->name());
  }
  for (const std::string_view each : linked.new_strings) strings.push_back(fmt::format("{:?}", each));
  for (const auto& [place, each] : linked.image.imports) {
    const auto& known = both.old.file.dynamic_symbols;
    if (!each.unless_found && std::ranges::find(known, each.symbol->name, &elf_symbol::name) == known.end())
      imports.push_back(demangled(each.symbol->name));
  }
  std::string text = fmt::format("for {:?}, build {}\n", module_name(both.old.file), both.old.file.build_id);
  std::ranges::sort(imports);
  imports.erase(std::ranges::unique(imports).begin(), imports.end());
  for (const auto& [heading, names] :
       {std::pair{"changed functions", &changed}, std::pair{"new functions", &functions},
        std::pair{"new strings", &strings}, std::pair{"new variables", &variables},
        std::pair{"new constants", &constants}, std::pair{"new imports", &imports}}) {
    std::ranges::sort(*names);
    if (!names->empty()) text += fmt::format("{}:\n  {}\n", heading, fmt::join(*names, "\n  "));
  }
  return text;
}

}  // namespace

patch make_patch(const request& asked) {
  builds both{asked.old_build, asked.new_build, asked.debug_folder};
  check_builds(both);
  comparison compared{both};
  selection chosen = asked.only.empty() ? select_changed(both, compared) : select_named(both, asked.only);
  check_types(both, compared, chosen);
  if (!chosen.is_partial) check_all_data(both, compared, chosen);
  check_start_up(both, compared, chosen);
  if (chosen.redirected.empty())
    refuse("no function differs between {:?} and {:?}", asked.old_build, asked.new_build);
  if (chosen.redirected.size() > detail::most_patched_functions) {
    refuse(
        "{} functions have changed, and a patch may have {}. Build both with the same compiler and flags, or "
        "use --only",
        chosen.redirected.size(), detail::most_patched_functions);
  }
  if (std::ranges::all_of(chosen.redirected, &change::has_only_moved))
    chosen.warn("nothing differs but line numbers, so the patch fixes nothing");
  linker linked{both, compared, chosen};
  const running_changes changes = plan_edits(both, compared, chosen, linked);
  patch made{as_shared_object(linked.image, notes_for(both, chosen, linked, changes)),
             listing_of(both, chosen, linked), chosen.warnings};
  if (made.bytes.size() > detail::largest_patch)
    refuse("the patch would have {} MiB, and the limit is {}", made.bytes.size() >> 20,
           detail::largest_patch >> 20);
  return made;
}

}  // namespace compart::diff
