#include "pairing.hpp"

#include <fmt/ranges.h>

namespace compart::diff {
namespace {

using kind = item::kind;

// Through the tables and stubs between.
void add_user_names(const item& used, std::set<std::string>& names, int depth = 0) {
  for (const item* each : used.users) {
    if (each->is != kind::anonymous)
      names.insert(stem_of(each->symbol_name().substr(0, each->symbol_name().find('.'))));
    if (each->is == kind::anonymous && depth < 2) add_user_names(*each, names, depth + 1);
  }
}

// gcc counts a function's lambdas as #1, and clang a file's as $_0.
std::string without_ordinals(std::string name) {
  for (const std::string_view mark : {"#", "$_"}) {
    for (std::size_t place = 0; (place = name.find(mark, place)) != std::string::npos;) {
      place += mark.size();
      name.erase(place, name.find_first_not_of("0123456789", place) - place);
    }
  }
  return name;
}

std::set<std::string> user_names(const item& used) {
  std::set<std::string> names;
  add_user_names(used, names);
  return names;
}

}  // namespace

bool has_lambda(std::string_view name) {
  return name.find("$_") != std::string_view::npos ||
         (name.find("Ul") != std::string_view::npos && demangled(name).find("{lambda") != std::string::npos);
}

std::string stem_of(std::string_view name) {
  if (has_lambda(name) && name.starts_with("_Z"))
    return without_ordinals(demangled(name.substr(0, name.find('.')))) +
           stem_of(name.substr(std::min(name.find('.'), name.size())));
  // A file's constructor is named for the first thing that the file defines.
  constexpr std::string_view constructor = "_GLOBAL__sub_I_";
  if (name.starts_with(constructor)) return std::string{constructor};
  std::string stem;
  while (!name.empty()) {
    const std::string_view piece = name.substr(0, name.find('.', 1));
    if (piece[0] != '.' || piece.find_first_not_of("0123456789", 1) != std::string_view::npos) stem += piece;
    name.remove_prefix(piece.size());
  }
  return stem;
}

bool is_clone(const item& function) {
  return std::ranges::any_of(
      std::array{".isra", ".constprop", ".part", ".specialized", ".argprom", ".argelim"},
      [&](const char* mark) { return function.symbol_name().find(mark) != std::string_view::npos; });
}

pairing::pairing(const build& old, const build& next) {
  for (const auto& [from, names] : {std::pair{&old, &old_names_}, std::pair{&next, &new_names_}}) {
    for (const item& each : from->items) {
      if (!each.key.empty()) names->push_back({&each, from, each.key, ""});
      for (const elf_symbol* symbol : each.symbols)
        names->push_back({&each, from, symbol->name, symbol->file});
    }
    // Where several must be paired in order, that is the order of the files, and then of the source.
    std::ranges::stable_sort(*names, {}, [](const named& each) {
      return std::pair{each.name.size(), each.name};
    });
  }
  const auto bare = [](const named& each) {
    const kind is = each.owner->is == kind::constant ? kind::variable : each.owner->is;
    return fmt::format("{} {}", static_cast<int>(is),
                       each.owner->key.empty() ? stem_of(each.name) : each.owner->key);
  };
  const auto in_file = [&](const named& each) { return bare(each) + " " + each.file; };
  // The name of a function's static variable does not say which function that is.
  const auto is_numbered = [](const named& each) {
    return each.owner->is_named_data() && stem_of(each.name) != each.name;
  };
  const auto with_users = [&](const named& each) {
    return fmt::format("{} {}", in_file(each), fmt::join(user_names(*each.owner), " "));
  };
  // The name of a lambda's type holds its number, which may now be another's.
  const auto with_content = [&](const named& each) {
    return each.owner->is == kind::constant && !has_lambda(each.name)
               ? fmt::format("{} {}", in_file(each), each.in->content(*each.owner))
               : "";
  };

  pair_by([&](const named& each) { return is_numbered(each) ? "" : in_file(each); }, false);
  pair_by(
      [&](const named& each) {
        return each.owner->is == kind::constant ? with_users(each) + with_content(each) : "";
      },
      true);
  pair_by(with_users, true);
  pair_by_common_user();
  pair_by(with_content, true);
  pair_by(
      [&](const named& each) {
        return each.owner->is_named_data() ? "" : in_file(each) + std::string{each.name};
      },
      true);
  // It has moved to another file, or is no longer static.
  pair_by([&](const named& each) { return is_numbered(each) ? "" : bare(each); }, false);
}

void pairing::pair_by(const key_maker& key_of, bool in_order) {
  std::map<std::string, std::array<std::vector<const named*>, 2>> groups;
  for (const named& each : old_names_) groups[key_of(each)][0].push_back(&each);
  for (const named& each : new_names_) groups[key_of(each)][1].push_back(&each);
  std::set<const named*> paired;
  for (const auto& [key, group] : groups) {
    const auto& [olds, news] = group;
    if (key.empty() || olds.size() != news.size() || (olds.size() > 1 && !in_order)) continue;
    for (std::size_t index = 0; index < olds.size(); ++index) {
      pair(*olds[index]->owner, *news[index]->owner);
      paired.insert({olds[index], news[index]});
    }
  }
  drop_paired(paired);
}

void pairing::pair_by_common_user() {
  std::map<std::string, std::vector<const named*>> olds;
  for (const named& each : old_names_) {
    if (each.owner->is_named_data()) olds[stem_of(each.name) + " " + each.file].push_back(&each);
  }
  std::map<const named*, std::vector<const named*>> candidates;
  for (const named& next : new_names_) {
    const std::set<std::string> users = user_names(*next.owner);
    for (const named* old : olds[stem_of(next.name) + " " + next.file]) {
      if (!next.owner->is_named_data() ||
          std::ranges::none_of(user_names(*old->owner),
                               [&](const std::string& each) { return users.contains(each); }))
        continue;
      candidates[&next].push_back(old);
      candidates[old].push_back(&next);
    }
  }
  std::set<const named*> paired;
  for (const named& next : new_names_) {
    const auto& found = candidates[&next];
    if (found.size() != 1 || candidates[found.front()].size() != 1) continue;
    pair(*found.front()->owner, *next.owner);
    paired.insert({found.front(), &next});
  }
  drop_paired(paired);
}

void pairing::drop_paired(const std::set<const named*>& paired) {
  for (std::vector<named>* names : {&old_names_, &new_names_}) {
    std::vector<named> left;
    for (const named& each : *names) {
      if (!paired.contains(&each)) left.push_back(each);
    }
    *names = std::move(left);
  }
}

void pairing::pair(const item& old, const item& next) {
  // The compiler makes a constant of what is never written, and the running one cannot be.
  if (next.is == kind::variable && old.is == kind::constant && !old.is_exported) return;
  partners_[&old].insert(&next);
  partners_[&next].insert(&old);
}

void pairing::separate(const item& old, const item& next) {
  partners_[&old].erase(&next);
  partners_[&next].erase(&old);
}

const item_set& pairing::partners_of(const item& one) const {
  static const item_set none;
  const auto found = partners_.find(&one);
  return found != partners_.end() ? found->second : none;
}

const item* pairing::partner_of(const item& one) const {
  const item_set& all = partners_of(one);
  const auto namesake = std::ranges::find(all, one.symbol_name(), &item::symbol_name);
  return namesake != all.end() ? *namesake : all.empty() ? nullptr : *all.begin();
}

}  // namespace compart::diff
