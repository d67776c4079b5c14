#pragma once

#include <cstdlib>

#include <compart/describe/c_types.hpp>
#include <compart/describe/values.hpp>
#include <compart/gate/function.hpp>
#include <compart/table/routes.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The call that made a handle, with copies of its inputs, so that it can be made in another copy of the
// library.
struct recipe {
  const wrapped_function* function;
  word values[most_parameters];
};

template <class Visit>
void for_each_input(recipe& made_from, Visit visit) {
  const signature& type = made_from.function->type;
  type.parameters.for_each_pointer([&](const field& item) {
    word& pointer = made_from.values[item.index];
    if (pointer == 0) return;
    visit(pointer, is_text(item.means.is)
                       ? std::strlen(from_word<const char*>(pointer)) + 1
                       : parameters_of(type, made_from.values).size(item, item.means.length));
  });
}

inline recipe* make_recipe(const wrapped_function& function, const word* arguments) {
  auto* made = make_private<recipe>();
  made->function = &function;
  std::copy_n(arguments, function.type.parameters.count, made->values);
  for_each_input(*made, [](word& pointer, std::size_t size) {
    void* copy = std::malloc(size + 1);
    if (copy == nullptr) os::die("out of memory for a copy of {} bytes.", size);
    pointer = address_of(std::memcpy(copy, bytes_at(pointer), size));
  });
  return made;
}

inline void destroy_route(route* ended) {
  if (ended != nullptr && ended->made_from != nullptr) {
    for_each_input(*ended->made_from, [](word pointer, std::size_t size) {
      explicit_bzero(bytes_at(pointer), size);
      std::free(bytes_at(pointer));
    });
    destroy_private(ended->made_from);
  }
  while (ended != nullptr) {
    --ended->copy->handles;
    destroy_private(std::exchange(ended, ended->next_twin.load()));
  }
}

}  // namespace compart::detail
#pragma GCC visibility pop
