#include <compart/patch.hpp>

#include "support/faulty.hpp"

// A patch with a flaw of its own.
COMPART_PATCH(faulty_poke, [](auto, faulty_address address, int) -> int {
  return *reinterpret_cast<const volatile char*>(address);
});

// Leaves a pointer to itself in a block of the library's.
COMPART_PATCH(faulty_allocate, [](auto next, std::size_t size) {
  const faulty_address block = next(size);
  *reinterpret_cast<const char**>(block) = "from the patch";
  return block;
});

COMPART_PATCH(faulty_wait, [](auto next, int ready, int wake) { return next(ready, wake) + 1; });
