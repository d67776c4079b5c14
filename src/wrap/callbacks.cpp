// Function pointers that the library calls.

#include "rules.hpp"

#include <fmt/ranges.h>

namespace compart::wrap {
namespace {

std::string names_of(const c_variable& pointer) {
  return fmt::format("{} {} {}", fmt::join(pointer.type.aliases, " "),
                     fmt::join(pointer.type.target->aliases, " "), pointer.name);
}

bool is_allocator(const c_variable& each) {
  return each.type.points_to(sort::function) && name_words{names_of(each)}.has("alloc");
}

// A library may take a number such as -1 in its place, to say that it should copy the buffer.
void refuse_destructor_of_buffer(const c_variables& all, const c_function& called) {
  const bool is_destructor = called.result.is_void() && called.parameters.size() == 1 &&
                             called.parameters[0].type.points_to(sort::nothing);
  const auto is_data = [](const c_variable& each) {
    return each.type.is_pointer() && each.type.target->is_byte() && each.type.target->is_const;
  };
  const auto is_users = [](const c_variable& each) {
    return each.type.points_to(sort::nothing) && !each.type.target->is_const;
  };
  if (is_destructor && std::ranges::any_of(all, is_data) && std::ranges::none_of(all, is_users))
    throw question{
        "does it free the buffer beside it, and may it be a number that is no function? Add .or_sentinel if "
        "so."};
}

}  // namespace

description describe_callback(drafting& work, const c_variables& all, std::size_t index,
                              const c_record* owner) {
  const c_variable& pointer = all[index];
  const c_function& called = *pointer.type.target->function;
  refuse_destructor_of_buffer(all, called);
  if (called.parameters.empty() && called.result.is_void())
    throw question{"does it really take nothing, or do callers cast other functions to this type?"};
  name_words name{names_of(pointer)};
  // With no allocator beside it, what it frees is the application's own data.
  if (name.has("free dealloc") && std::ranges::none_of(all, is_allocator)) name = name_words{""};

  drafted_type type{"COMPART_CALLBACK", "", "", describe_call({work, called, name, true})};
  if (!type.described.questions.empty())
    throw question{"in this callback, " + type.described.questions.front()};
  std::string stem = pointer.name;
  if (!pointer.type.aliases.empty()) {
    stem = pointer.type.aliases.front();
    type.c_type = "::" + stem;
  } else if (!pointer.type.target->aliases.empty()) {
    stem = pointer.type.target->aliases.front();
    type.c_type = "::" + stem + "*";
  } else if (owner != nullptr) {
    type.c_type =
        fmt::format("decltype({}::{})", owner->spelling.substr(owner->spelling.find("::")), pointer.name);
  } else {
    type.c_type = pointer.type.spelling;
    type.needs_alias = true;
  }

  return {"callback(" + work.types.declare(std::move(type), stem, "callback") + ")"};
}

}  // namespace compart::wrap
