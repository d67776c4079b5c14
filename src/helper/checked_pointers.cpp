#include "checked_pointers.hpp"

#include <compart/describe/passing.hpp>

#include "checked_places.hpp"

namespace compart::detail::remote {
namespace {

void remember_raw_fields(const loan& lent, const std::byte* original, const std::byte* copy) {
  for (const field& item : lent.what->means.layout->fields) {
    for (std::size_t offset = item.offset; offset + sizeof(word) <= item.offset + item.type.size;
         offset += sizeof(word)) {
      if (const word value = load_word(copy + offset); value == load_word(original + offset))
        remember_raw_pointer(given_by::application, {{lent.argument, &item}, value});
    }
  }
}

// Of an array, the first few, and the first last so that it is not forgotten.
void remember_raw_fields(const loan& lent) {
  if (lent.what->means.is != kind::buffer) return remember_raw_fields(lent, lent.before, lent.lent);
  const std::size_t size = lent.what->means.layout->size;
  for (std::size_t index = std::min<std::size_t>(lent.size / size, 16); index-- != 0;)
    remember_raw_fields(lent, bytes_at(lent.original) + index * size, lent.bytes + index * size);
}

// The parameter or result that is the item, or whose struct has it. Null if there is none.
const field* argument_with(const signature& giver, const field* item) {
  const auto has_it = [&](const field& each) {
    return &each == item || (each.means.has_record &&
                             each.means.layout->fields.any([&](const field& its) { return &its == item; }));
  };
  const field* found = std::find_if(giver.parameters.begin(), giver.parameters.end(), has_it);
  return found != giver.parameters.end() ? found : has_it(giver.result) ? &giver.result : nullptr;
}

}  // namespace

void remember_raw_arguments(const ledger& call, const word* lent) {
  for (const field& item : call.function->parameters) {
    if (item.type.size == sizeof(word) && !is_floating(item.type) &&
        lent[item.index] == call.values[item.index])
      remember_raw_pointer(given_by::application, {{&item, &item}, lent[item.index]});
  }
}

void remember_raw_contents(const ledger& call, const signature& giver) {
  for (const loan* each = call.loans; each != nullptr; each = each->next) {
    // Only what has just been lent, since other originals may be gone.
    if (argument_with(giver, each->argument) == nullptr) continue;
    const shape& means = each->what->means;
    // Structs whose only pointers are opaque are copied as bytes.
    const bool has_structs =
        each->of == loan::type::record ||
        (each->of == loan::type::bytes && each->is_copy() && means.is == kind::buffer && flows_in(means.way));
    if (has_structs && means.has_record && means.behind != indirection::array) remember_raw_fields(*each);
  }
  for (const grant* each = call.grants; each != nullptr; each = each->next) {
    if (const field* argument = argument_with(giver, each->what);
        argument != nullptr && each->what->means.is == kind::user_data)
      remember_raw_pointer(given_by::application, {{argument, each->what}, each->value});
  }
}

}  // namespace compart::detail::remote
