// Usage: all_safe use|peek|thread

#include <compart/safe_new.hpp>
#include <compart/wrap.hpp>
#include <string>
#include <thread>

#include "cpp_library.h"
#include "support/child.hpp"

COMPART_LIBRARY(cpp, "libcpp_library.so", shares_malloc);
COMPART_WRAP(cpp, cpp_library_allocate, (), returns(opaque));
COMPART_WRAP(cpp, cpp_library_work, (), cannot_fail);
COMPART_WRAP(cpp, cpp_library_peek, (value), cannot_fail);

namespace {

const std::string made_before_main(100, 's');

int peek(const void* address) { return cpp_library_peek(reinterpret_cast<unsigned long>(address)); }

void use() {
  struct alignas(256) wide {
    char byte;
  };
  const auto aligned = std::make_unique<wide[]>(3);
  EXPECT(compart::is_safe(made_before_main.data()) && compart::is_safe(aligned.get()));
  EXPECT(reinterpret_cast<unsigned long>(aligned.get()) % 256 == 0);
  EXPECT(cpp_library_work() == 101 && cpp_library_work() == 101);
  std::free(cpp_library_allocate());
  const volatile std::size_t too_much = SIZE_MAX / 4;
  void* volatile refused = operator new(too_much, std::nothrow);
  EXPECT(refused == nullptr);

  const compart::shared_vector<char> shared(10, 'v');
  std::string chosen;
  {
    const compart::shared_scope sharing;
    chosen.assign(100, 'c');
  }
  EXPECT(peek(shared.data()) == 'v' && peek(chosen.data()) == 'c' &&
         compart::is_safe(std::string(100, 'x').data()));
}

}  // namespace

int main(int argc, char** argv) {
  const std::string task = argc == 2 ? argv[1] : "";
  if (task == "use") use();
  if (task == "peek") EXPECT(peek(made_before_main.data()) == 's');
  if (task == "thread") std::thread{use}.join();
}
