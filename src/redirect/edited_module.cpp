#include "edited_module.hpp"

namespace compart::detail {
namespace {

bool has(const patch_list& list, const prepared_patch* patch) {
  return std::ranges::find(list, patch) != list.end();
}

void check_apart(const prepared_patch& one, const prepared_patch& other) {
  for (const plan::function& mine : one.functions) {
    for (const plan::function& theirs : other.functions) {
      if (!address_range{mine.address, mine.size}.overlaps({theirs.address, theirs.size})) continue;
      refuse("it changes {}, and so does {:?}. Make one file that has both changes, and give it that name",
             one.name_of(mine), other.name);
    }
  }
}

std::string distance_between(word from, word to) {
  std::string bytes(sizeof(std::int32_t), '\0');
  if (!plan::store_address(bytes.data(), plan::form::relative32, to, from))
    refuse("there is no free address near enough to the code");
  return bytes;
}

std::string linked(code_space& space, const prepared_patch& patch, word start,
                   const std::vector<word>& variables) {
  std::string bytes{patch.image};
  for (const plan::fixup& each : patch.fixups) {
    word target = each.value + (each.of == plan::base::own        ? start
                                : each.of == plan::base::variable ? variables[each.variable]
                                                                  : space.base());
    if (each.of == plan::base::call_counts) target = space.place_for(*patch.counts);
    if (each.of == plan::base::running_function) target = space.pointer_to(target);
    if (!plan::store_address(&bytes[each.offset], each.as, target, start + each.from))
      refuse("there is no free address near enough to the code");
  }
  return bytes;
}

}  // namespace

patch_list list_of(code_patch* const* patches, std::size_t count) {
  patch_list list;
  for (const code_patch* each : std::span{patches, count})
    list.push_back(static_cast<const prepared_patch*>(each));
  return list;
}

void check_apart(const patch_list& wanted, const patch_list& in_force) {
  for (const prepared_patch* each : wanted) {
    for (const prepared_patch* other : wanted) {
      if (each != other && !has(in_force, each)) check_apart(*each, *other);
    }
  }
}

// Of the file that this one replaces. Zero if that has none like it.
word edited_module::earlier_variable(const prepared_patch& patch, const plan::variable& wanted) const {
  for (const prepared_patch* earlier : in_force_) {
    const auto found = std::ranges::find(earlier->variables, wanted.identity, &plan::variable::identity);
    const auto is_only_one = [&](const prepared_patch& in) {
      return std::ranges::count(in.variables, wanted.identity, &plan::variable::identity) == 1;
    };
    if (earlier->name == patch.name && is_only_one(*earlier) && is_only_one(patch))
      return instances_.at(earlier).variables[static_cast<std::size_t>(found - earlier->variables.begin())];
  }
  return 0;
}

// The image is linked for its place before it is loaded, and the loader takes that place as a hint.
edited_module::instance edited_module::load(code_space& space, const prepared_patch& patch) {
  instance made;
  if (!patch.hooks.empty()) {
    const word handle = space.load(patch.name, patch.file).handle;
    if (patch.counts != nullptr) space.count_calls(handle, *patch.counts);
    for (const std::string& each : patch.hooks) made.variables.push_back(space.entry_of(handle, each));
  }
  for (const prepared_patch::exit& each : patch.exits) made.exits.push_back(space.base() + each.target);
  // Another thread may take the place first.
  for (int tries = 0; tries < 20; ++tries) {
    made.start = space.find_room({space.base() + patch.module.begin, patch.module.size}, patch.span);
    if (made.start == 0) refuse("there are no {} KiB of free addresses near the code", patch.span >> 10);
    if (!patch.hooks.empty()) {
      if (space.map_code(made.start, linked(space, patch, made.start, made.variables))) return made;
      continue;
    }
    made.variables.clear();
    for (const plan::variable& each : patch.variables) {
      const word earlier = earlier_variable(patch, each);
      made.variables.push_back(earlier != 0 ? earlier : made.start + each.address);
    }
    const code_space::loaded_file loaded =
        space.load(patch.name, linked(space, patch, made.start, made.variables));
    if (loaded.bias == 0) return made;
    space.unload(loaded.handle);
  }
  refuse("{}",
         patch.hooks.empty()
             ? "the loader does not put it near the code. Before glibc 2.36, that needs LD_USE_LOAD_BIAS=1"
             : "no code can be added near it. MemoryDenyWriteExecute or a security policy may forbid that");
}

void edited_module::add_edit(edit_list& list, word base, const prepared_patch& patch, const plan::edit& edit,
                             bool is_undone) const {
  const std::string before{reinterpret_cast<const char*>(edit.before), edit.size};
  std::string after{reinterpret_cast<const char*>(edit.after), edit.size};
  if (edit.target != 0) {
    const word from = base + edit.address + edit.distance_at + sizeof(std::int32_t);
    after.replace(edit.distance_at, sizeof(std::int32_t),
                  distance_between(from, instances_.at(&patch).start + edit.target));
  }
  list.add(base + edit.address, is_undone ? after : before, is_undone ? before : after,
           {base + edit.unsafe_address, edit.unsafe_size});
}

// A thread may still be in a hook that has gone, and about to go back to an instruction that another has
// moved.
word edited_module::way_to(word base, word target, const patch_list& wanted) const {
  for (const prepared_patch* each : wanted) {
    if (const auto found = each->moved.find(target); found != each->moved.end())
      return instances_.at(each).start + found->second;
  }
  return base + target;
}

os::nanoseconds edited_module::set(code_space& space, const patch_list& wanted) {
  check_apart(wanted, in_force_);
  edit_list list;
  for (const prepared_patch* each : in_force_) {
    for (const plan::edit& edit : each->edits) {
      if (!has(wanted, each) && !instances_.at(each).released.contains(edit.holds_back))
        add_edit(list, space.base(), *each, edit, true);
    }
  }
  for (const prepared_patch* each : wanted) {
    if (has(in_force_, each)) continue;
    if (!instances_.contains(each)) instances_[each] = load(space, *each);
    for (const plan::edit& edit : each->edits) add_edit(list, space.base(), *each, edit, false);
  }
  std::vector<std::pair<word*, word>> new_exits;
  for (auto& [patch, loaded] : instances_) {
    for (std::size_t index = 0; index < patch->exits.size(); ++index) {
      const word place = loaded.start + patch->exits[index].offset, from = place + sizeof(std::int32_t);
      const word way =
          new_exits
              .emplace_back(&loaded.exits[index], way_to(space.base(), patch->exits[index].target, wanted))
              .second;
      if (way != loaded.exits[index])
        list.add(place, distance_between(from, loaded.exits[index]), distance_between(from, way), {});
    }
  }
  const os::nanoseconds stopped_for =
      list.empty() ? 0 : edit_list::checked(space.edit(list.order()), space.base());
  for (const auto& [exit, way] : new_exits) *exit = way;
  for (const prepared_patch* each : in_force_) {
    if (!has(wanted, each)) instances_.at(each).released.clear();
  }
  in_force_ = wanted;
  return stopped_for;
}

os::nanoseconds edited_module::release(code_space& space, const prepared_patch& patch,
                                       const std::set<std::uint32_t>& functions) {
  std::set<std::uint32_t>& released = instances_.at(&patch).released;
  edit_list list;
  for (const plan::edit& each : patch.edits) {
    if (functions.contains(each.holds_back) && !released.contains(each.holds_back))
      add_edit(list, space.base(), patch, each, true);
  }
  const os::nanoseconds stopped_for =
      list.empty() ? 0 : edit_list::checked(space.edit(list.order()), space.base());
  released.insert(functions.begin(), functions.end());
  return stopped_for;
}

}  // namespace compart::detail
