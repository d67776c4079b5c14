#include <compart/live/elf_file.hpp>

#include "prepared_patch.hpp"

namespace compart::detail {
namespace {

[[noreturn]] void refuse_damaged() { refuse("its list of changes is damaged"); }

template <class Entries>
void read_table(Entries& into, std::span<const std::byte> content) {
  if (content.size() % sizeof into[0] != 0) refuse_damaged();
  into.resize(content.size() / sizeof into[0]);
  std::ranges::copy(content, reinterpret_cast<std::byte*>(into.data()));
}

}  // namespace

void read_diff(prepared_patch& patch) {
  const elf_file file{patch.image = patch.file};
  file.for_each_note(plan::note_owner, [&](const os::elf_note& note) {
    switch (static_cast<plan::table>(note.type)) {
      case plan::table::fixups: return read_table(patch.fixups, note.content);
      case plan::table::edits: return read_table(patch.edits, note.content);
      case plan::table::functions: return read_table(patch.functions, note.content);
      case plan::table::variables: return read_table(patch.variables, note.content);
      case plan::table::names: return read_table(patch.names, note.content);
      default: refuse_damaged();
    }
  });
  patch.span = round_up(file.extent().end(), arch::page_size);
  const auto is_bad_fixup = [&](const plan::fixup& each) {
    return each.offset > patch.file.size() - sizeof(word) || each.as > plan::form::absolute64 ||
           each.of > plan::base::call_counts ||
           (each.of == plan::base::variable && each.variable >= patch.variables.size());
  };
  const auto is_bad_edit = [&](const plan::edit& each) {
    return each.size > plan::edit::longest || each.distance_at + sizeof(std::int32_t) > each.size ||
           each.target >= patch.span;
  };
  if (patch.edits.empty() || patch.fixups.empty() || std::ranges::any_of(patch.fixups, is_bad_fixup) ||
      std::ranges::any_of(patch.edits, is_bad_edit) ||
      std::ranges::any_of(patch.functions,
                          [&](const plan::function& each) { return each.name >= patch.names.size(); }))
    refuse_damaged();
}

}  // namespace compart::detail
