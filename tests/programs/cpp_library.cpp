#include "cpp_library.h"

#include <cstdlib>
#include <map>
#include <string>

namespace {
std::map<int, std::string> names{{0, std::string(100, 'a')}};
}

int cpp_library_work() {
  names[static_cast<int>(names.size())] = names[0] + "b";
  return static_cast<int>(names.rbegin()->second.size());
}

int cpp_library_peek(unsigned long address) { return *reinterpret_cast<const volatile char*>(address); }

void* cpp_library_allocate() { return std::malloc(100); }
