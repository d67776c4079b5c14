#include "lengths.hpp"

#include "names.hpp"

namespace compart::wrap {
namespace {

constexpr word_list size_words = "len length size sz bytes capacity cap avail available";
constexpr word_list count_words = "n nb num count cnt nitems nmemb nelem";
constexpr word_list filler_words = "p ptr buf buffer next of byte max";

// What is left of a name says which buffer it is about: dest, in `destLen`.
std::vector<std::string> subject_of(const c_variable& variable) {
  return name_words{variable.name}.without(fmt::format("{} {} {}", size_words, count_words, filler_words));
}

// One may be short for the other, as dict is.
bool are_alike(std::string one, std::string other) {
  for (std::string* each : {&one, &other}) {
    if (each->size() > 3 && each->ends_with('s')) each->pop_back();
  }
  return one == other ||
         (std::min(one.size(), other.size()) >= 3 && (one.starts_with(other) || other.starts_with(one)));
}

bool is_buffer(const c_variable& variable) {
  return variable.type.is_pointer() && variable.type.target->function == nullptr &&
         !looks_like_length(variable) &&
         (variable.type.target->record == nullptr || variable.type.target->record->is_complete);
}

std::ptrdiff_t likeness(const c_variable& buffer, const c_variable& length) {
  if (length.type.is_integer() && !buffer.name.empty() && length.name == "n" + buffer.name) return 1;
  if (!looks_like_length(length)) return 0;
  const std::vector<std::string> own = subject_of(buffer);
  return std::ranges::count_if(subject_of(length), [&](const std::string& word) {
    return std::ranges::any_of(own, [&](const std::string& each) { return are_alike(each, word); });
  });
}

// A number of chunks is no number of bytes, and the reverse.
bool has_right_unit(const c_variable& buffer, const c_variable& length) {
  const name_words words{length.name};
  if (!buffer.type.target->is_byte()) return !words.has("byte bytes");
  return words.has(size_words) || std::ranges::none_of(subject_of(length), [](const std::string& each) {
           return each.ends_with('s');
         });
}

bool suits_another_better(const c_variables& all, std::size_t pointer, const c_variable& length) {
  return std::ranges::any_of(all, [&](const c_variable& each) {
    return is_buffer(each) && likeness(each, length) > likeness(all[pointer], length);
  });
}

std::optional<buffer_length> named_after(const c_variables& all, std::size_t pointer) {
  std::vector<std::size_t> best;
  std::ptrdiff_t most = 1;
  for (std::size_t index = 0; index < all.size(); ++index) {
    const std::ptrdiff_t alike = likeness(all[pointer], all[index]);
    if (index == pointer || alike < most || !has_right_unit(all[pointer], all[index]) ||
        suits_another_better(all, pointer, all[index]))
      continue;
    if (alike > most) best.clear();
    most = alike;
    best.push_back(index);
  }
  if (best.size() > 1)
    throw question{fmt::format("is {} or {} its length?", label_of(all, best[0]), label_of(all, best[1]))};
  return best.empty() ? std::nullopt : std::optional{buffer_length{best[0]}};
}

bool is_length_by_place(const c_variable& buffer, const c_variable& next, bool is_last) {
  const c_type& element = *buffer.type.target;
  if (next.name.empty()) {
    if (!next.type.is_integer() || !next.type.enumerators.empty() || !element.is_byte()) return false;
    if (next.type.is_called("size_t")) return true;
    if (buffer.type.is_string())
      throw question{"does it end in a zero, or is the next parameter its length?"};
    // A signed one may be negative, with a meaning of its own.
    return is_last && !next.type.is_signed && !element.is_void();
  }
  if (!looks_like_length(next) || !has_right_unit(buffer, next)) return false;
  const name_words words{next.name};
  // A single letter only gives the type, as in uSize.
  const bool has_subject =
      std::ranges::any_of(subject_of(next), [](const std::string& each) { return each.size() > 1; });
  if (buffer.type.is_string()) {
    const bool is_text = name_words{buffer.name}.has("name path key id mode version");
    return !has_subject && next.type.is_integer() && (!is_text || words.has("len length"));
  }
  if (element.is_byte()) return !name_words{buffer.name}.has("name");
  // After a struct, a size is as often that of the struct.
  return next.type.is_integer() && (element.record != nullptr ? words.has(count_words) : !has_subject);
}

}  // namespace

bool looks_like_length(const c_variable& variable) {
  const c_type& type = variable.type;
  const bool is_number = type.is_integer() || (type.points_to(sort::integer) && type.target->size > 1 &&
                                               !type.target->is_const && type.bound == 0);
  const name_words words{variable.name};
  return is_number && (words.has(size_words) || words.has(count_words));
}

std::optional<buffer_length> length_of(const c_variables& all, std::size_t pointer) {
  const c_variable& buffer = all[pointer];
  const name_words words{buffer.name};
  if (looks_like_length(buffer) || words.ends_with("pos position offset used") ||
      (words.has("total") && !buffer.type.target->is_byte()))
    return std::nullopt;
  if (const auto named = named_after(all, pointer)) return named;
  const std::size_t next = pointer + 1;
  if (next == all.size() || !is_length_by_place(buffer, all[next], next + 1 == all.size()) ||
      suits_another_better(all, pointer, all[next]))
    return std::nullopt;
  // As fread has them.
  const bool has_factor = buffer.type.target->is_void() && next + 1 < all.size() &&
                          all[next].type.is_integer() && all[next + 1].type.is_integer() &&
                          name_words{all[next].name}.has("size") &&
                          name_words{all[next + 1].name}.has(count_words);
  if (!has_factor && !buffer.type.target->is_const && next + 1 < all.size() &&
      all[next + 1].type.is_integer() && name_words{all[next + 1].name}.has(size_words) &&
      !suits_another_better(all, pointer, all[next + 1]))
    throw question{fmt::format("is {} or {} its length?", label_of(all, next), label_of(all, next + 1))};
  return buffer_length{next, has_factor ? std::optional{next + 1} : std::nullopt};
}

}  // namespace compart::wrap
