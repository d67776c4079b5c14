#include "linker.hpp"

#include <dwarf.h>

#include <compart/os/hash.hpp>

#include "conventions.hpp"
#include "locator.hpp"
#include "refusals.hpp"

namespace compart::diff {
namespace {

using kind = item::kind;

plan::form form_of(const reference& made) {
  return made.as == reference::form::absolute64   ? plan::form::absolute64
         : made.as == reference::form::absolute32 ? plan::form::absolute32
                                                  : plan::form::relative32;
}

destination in_old(const item& old, word offset) { return {plan::base::running, old.range.begin + offset}; }

// Strings that nothing uses may follow it.
bool starts_with_text(const build& in, const item& data) {
  return data.references.empty() && !in.text_at(data.range.begin).value_or("").empty();
}

word identity_of(const studied_build& in, const item& variable) {
  std::string facts =
      fmt::format("{} {} {} {}", stem_of(variable.symbol_name()), variable.symbols.front()->file,
                  variable.range.size, in.debug.type_of_variable(variable.range.begin, true));
  if (variable.references.empty()) facts += in.content(variable);
  if (stem_of(variable.symbol_name()) != variable.symbol_name()) {
    for (const item* each : variable.users) facts += stem_of(each->symbol_name());
  }
  return detail::hash_of(facts);
}

}  // namespace

linker::linker(const builds& both, const comparison& compared, const selection& chosen)
    : image{both.next.file}, both_{both}, compared_{compared}, chosen_{chosen} {
  for (const item& each : both.old.items) {
    if (each.is == kind::anonymous && starts_with_text(both.old, each))
      old_strings_.emplace(both.old.content(each), &each);
  }
  for (const change& each : chosen.redirected) take(*each.next, 0);
  while (!waiting_.empty()) {
    const item& next = *waiting_.back();
    waiting_.pop_back();
    for (const reference& each : next.references) link(next, each);
  }
  if (!chosen.is_partial) check_all_is_reached();
  keep_signals_from_ubsan();
}

destination linker::take(const item& wanted, word offset) {
  if (taken.insert(&wanted).second) {
    copy(wanted);
    waiting_.push_back(&wanted);
  }
  return {plan::base::own, wanted.range.begin + offset};
}

void linker::copy(const item& wanted) {
  const auto keep_whole = [&](const elf_section* section) {
    if (section != nullptr && kept_sections_.insert(section).second) image.keep(section->range);
  };
  const elf_input& file = both_.next.file;
  if (std::ranges::find(wanted.code, instruction::flow::undecodable, &instruction::goes) != wanted.code.end())
    refuse("{} has changed, and holds bytes that are not instructions", wanted.name());
  for (const item::part& each : wanted.parts) {
    image.keep(each.range);
    if (wanted.is == kind::function) image.functions.emplace_back(wanted.symbol_name(), each.range);
  }
  for (const auto& [start, entry] : wanted.frames) {
    image.frames[start] = entry;
    keep_whole(file.section_named(".eh_frame"));
    keep_whole(file.section_named(".gcc_except_table"));
  }
  if (wanted.is_code()) return;
  // Code may read past what is known of a constant.
  const elf_section* section = file.section_at(wanted.range.begin);
  if (section->name.starts_with(".rodata")) return keep_whole(section);
  image.keep(wanted.range);
}

void linker::link(const item& user, const reference& made) {
  const elf_section* section = both_.next.file.section_at(made.target);
  if (made.is_for == reference::use::unwinding && section != nullptr && section->is_for_unwinding())
    return image.fix(made.place, form_of(made), made.from, {plan::base::own, made.target});
  if (made.relocation != nullptr && (made.target == 0 || made.relocation->type == R_X86_64_IRELATIVE))
    return import(user, made);
  const reading target = locate(both_, compared_, user, made);
  if (target.owner == nullptr) return;

  const item* old = both_.pairs.partner_of(*target.owner);
  destination found;
  switch (target.owner->is) {
    case kind::function: found = to_function(user, made, target); break;
    case kind::variable: found = to_variable(target); break;
    case kind::constant: found = to_constant(user, made, target); break;
    case kind::anonymous: found = to_anonymous(user, made, target); break;
    case kind::copy:
      if (old == nullptr) return reach_through_slot(user, made, target);
      [[fallthrough]];
    case kind::marker:
      if (old == nullptr || target.owner->symbol_name() == "_GLOBAL_OFFSET_TABLE_")
        refuse("{} has a reference to {} that cannot be matched", user.name(), target.owner->name());
      [[fallthrough]];
    // The running build's slots have what its gates, its patches and the loader have put there.
    default: found = old != nullptr ? in_old(*old, target.offset) : take(*target.owner, target.offset);
  }
  // The program may have its own copy of a library's variable.
  if (made.symbol() != nullptr && both_.next.file.is_library && target.owner->is_named_data()) {
    found.value -= target.offset;
    image.imports[made.place] = {made.symbol(), made.relocation->type, target.offset, found};
  } else if (made.as != reference::form::relative8) {
    image.fix(made.place, form_of(made), made.from, found);
  }
}

void linker::import(const item& user, const reference& made) {
  const elf_symbol* symbol = made.symbol();
  if (symbol == nullptr || symbol->is_defined) {
    refuse(
        "a reference cannot be matched: the running build has no slot for {}, which the loader would have to "
        "fill",
        symbol != nullptr ? demangled(symbol->name) : user.name());
  }
  image.imports[made.place] = {symbol, made.relocation->type, made.relocation->addend, {}};
}

// The new build has a copy of another module's variable, and the running one has none. The original is far
// away.
void linker::reach_through_slot(const item& user, const reference& made, const reading& far) {
  const elf_symbol& symbol = *far.owner->symbols.front();
  if (made.as == reference::form::absolute64 && !user.is_code()) {
    image.imports[made.place] = {&symbol, R_X86_64_64, far.offset, {}};
    return;
  }
  // A type's tables never change, and their addresses mean nothing.
  if (symbol.name.starts_with("_ZT")) {
    image.keep(far.owner->range);
    image.imports[far.owner->range.begin] = {&symbol, R_X86_64_COPY, 0, {}};
    return image.fix(made.place, form_of(made), made.from, {plan::base::own, made.target});
  }
  const instruction* one = made.is_for != reference::use::unwinding ? &user.code[made.instruction] : nullptr;
  const auto code = one != nullptr ? through_slot(both_.next, *one, made, image.slot_for(symbol), far.offset)
                                   : std::nullopt;
  if (!code) {
    refuse(
        "{} has a reference that cannot be matched: the running build does not use {}, and has no copy of "
        "it. Compile both with -fPIC",
        user.name(), far.owner->name());
  }
  assembler jump;
  jump.jump(add_code(*code));
  image.write(one->address, jump.placed_at(one->address));
}

// A compiler fits a caller to what it knows of its callee.
bool linker::needs_own_copy(const item& old, const item& next) const {
  return (both_.old.flow.changed_by(old) & ~both_.next.flow.changed_by(next)) != 0 ||
         (compared_.differ(old, next) && !why_callers_must_match(both_, old, next).empty());
}

destination linker::to_function(const item& user, const reference& made, const reading& target) {
  const item& function = *target.owner;
  const item* old = both_.pairs.partner_of(function);
  const bool is_inside = target.offset != 0 || (made.from != 0 && !user.is_code()) ||
                         (made.is_for == reference::use::unwinding && &function == &user);
  if (old == nullptr || is_inside) return take(function, target.offset);
  // A pointer has to equal those that the program has, and to work after a revert.
  if (made.is_for != reference::use::branch) return {plan::base::running_function, old->range.begin};
  const bool is_own = chosen_.find(function) != nullptr || &function == &user ||
                      made.as == reference::form::relative8 || needs_own_copy(*old, function);
  return is_own ? take(function, 0) : in_old(*old, 0);
}

destination linker::to_variable(const reading& target) {
  const item& variable = *target.owner;
  if (const item* old = both_.pairs.partner_of(variable)) {
    check_data(both_, compared_, variable);
    if (both_.next.holds_labels(variable))
      refuse("the variable {} holds addresses inside a function, which cannot be matched. Make it const",
             variable.name());
    return in_old(*old, target.offset);
  }
  const auto [number, is_new] = variable_numbers_.try_emplace(&variable, variables.size());
  if (is_new)
    variables.push_back(
        {take(variable, 0).value - both_.next.file.extent().begin, identity_of(both_.next, variable)});
  return {plan::base::variable, target.offset, number->second};
}

destination linker::to_constant(const item& user, const reference& made, const reading& target) {
  const item& constant = *target.owner;
  const item* old = both_.pairs.partner_of(constant);
  if (both_.next.holds_labels(constant)) return take(constant, target.offset);
  check_data(both_, compared_, constant);
  if (compared_.is_changed(constant)) return take(constant, target.offset);
  // A table that is only looked in needs no identity, and then its neighbours are right too.
  const address_use use = both_.next.flow.use_of(user, made);
  const bool is_only_read = made.takes_address() && !use.escapes && !use.is_compared &&
                            constant.references.empty() && !old->is_writable;
  return is_only_read ? take(constant, target.offset) : in_old(*old, target.offset);
}

destination linker::to_anonymous(const item& user, const reference& made, const reading& target) {
  const item& data = *target.owner;
  // UBSan's records of its checks have no names, and nor have clang's pointers to the types that are caught.
  if (data.is_writable && made.is_for != reference::use::unwinding && !has_ubsan(both_.next))
    refuse("{} has a reference that cannot be matched: no symbol names the variable at {:#x}", user.name(),
           data.range.begin);
  if (made.takes_address() && starts_with_text(both_.next, data)) {
    if (const item* old = old_string_for(user, made, data)) return in_old(*old, 0);
    const std::string text{both_.next.text_at(data.range.begin).value_or("")};
    const elf_section* known = both_.old.file.section_named(".rodata");
    if (known == nullptr || both_.old.file.bytes(known->range).find(text + '\0') == std::string_view::npos)
      new_strings.insert(text);
  }
  return take(data, target.offset);
}

// A program may compare the addresses of two literals. Where code works with pointers into one, all of them
// must be into the same copy.
const item* linker::old_string_for(const item& user, const reference& made, const item& text) const {
  const std::string_view content = both_.next.content(text);
  const address_use use = both_.next.flow.use_of(user, made);
  const auto is_related = [&](const reference& other) {
    const auto is_within = [&](word start, word inner) {
      const std::size_t size = both_.next.text_at(start).value_or("").size();
      return inner > start && (inner <= start + size ||
                               (inner == start + size + 1 &&
                                (use.is_compared || both_.next.flow.use_of(user, other).is_compared)));
    };
    return other.takes_address() &&
           (is_within(made.target, other.target) || is_within(other.target, made.target));
  };
  if (use.is_followed || use.is_followed_back || std::ranges::any_of(user.references, is_related))
    return nullptr;
  const item *found = nullptr, *old_user = both_.pairs.partner_of(user);
  for (auto [each, end] = old_strings_.equal_range(content); each != end; ++each) {
    // It may be the start of an array whose rest is zeros.
    if (each->second->range.size + sizeof(word) > text.range.size && found == nullptr) found = each->second;
    if (old_user != nullptr && each->second->users.contains(old_user)) return each->second;
  }
  return found;
}

// Otherwise some reference was taken for something else.
void linker::check_all_is_reached() const {
  for (const item& each : both_.next.items) {
    if (!each.is_named_data() || each.is == kind::copy || taken.contains(&each) ||
        !compared_.is_changed(each))
      continue;
    for (const item* user : each.users) {
      const bool is_plain = std::ranges::any_of(user->references, [&](const reference& made) {
        return each.range.contains(made.target) && (!made.may_be_number || made.target == each.range.begin);
      });
      const auto is_reached = [&](const item* other) {
        return !compared_.is_changed(*other) || taken.contains(other);
      };
      if (is_plain && user->is_code() && std::ranges::all_of(each.users, is_reached))
        refuse("{} has a reference that cannot be matched: it may be for {}, or for what lies next to that",
               user->name(), each.name());
    }
  }
}

// As it loads, clang's runtime would take the signals on which compart makes threads wait for SAFE.
void linker::keep_signals_from_ubsan() {
  const auto is_runtime = [](const std::string& each) { return each.starts_with("libclang_rt.ubsan"); };
  if (std::ranges::none_of(image.source.needed, is_runtime)) return;
  constexpr char options[] = "handle_segv=0:handle_sigbus=0:handle_sigfpe=0:use_sigaltstack=0";
  image.exports["__ubsan_default_options"] =
      add_code(returning_address(image.append({options, sizeof options}, PF_R)));
}

word linker::add_code(const assembler& code,
                      const std::function<destination(const assembler::reference&)>& lead) {
  const word start = image.append(code.code, PF_R | PF_X);
  for (const assembler::reference& each : code.references)
    image.fix(start + each.offset, each.as, start + each.from,
              lead ? lead(each) : destination{plan::base::own, each.target});
  return start;
}

word linker::add_code(const framed_code& framed) {
  const word start = add_code(framed.code);
  assembler entries;
  const auto add_entry = [&](std::string body) {
    body.resize(detail::round_up(body.size(), 4));
    entries.put_number(static_cast<std::uint32_t>(body.size()));
    entries.code += body;
  };
  constexpr unsigned rsp = 7, return_address = 16, minus_eight = 0x78;
  assembler common, own;
  common.put({0, 0, 0, 0, 1, 'z', 'R', 0, 1, minus_eight, return_address, 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4,
              DW_CFA_def_cfa, rsp, 8, DW_CFA_offset | return_address, 1});
  add_entry(common.code);
  const std::size_t offset = entries.code.size();
  for (const std::size_t each : {offset + 4, std::size_t{0}, framed.code.code.size()})
    own.put_number(static_cast<std::uint32_t>(each));
  own.put({0});
  add_entry(own.code + framed.frame_rules);
  entries.references.push_back({offset + 8, offset + 8, plan::form::relative32, start});
  image.frames[start] = add_code(entries) + offset;
  return start;
}

}  // namespace compart::diff
