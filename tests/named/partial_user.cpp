// Answers each line, which names something to do with the library. It runs under compart run.

#include <unistd.h>

#include <compart/heap/library_heap.hpp>
#include <compart/safe.hpp>
#include <functional>
#include <iostream>
#include <map>
#include <string>

#include "partial.h"

extern "C" int counter_first_version();
asm(".symver counter_first_version,counter_versioned@PARTIAL_1");

namespace {

long is_in_library_heap(void* block) {
  return compart::detail::process().library_blocks->contains(compart::detail::address_of(block)) ? 1 : 0;
}

long free_text(char* text) {
  const auto size = static_cast<long>(std::strlen(text));
  std::free(text);
  return size;
}

}  // namespace

int main() {
  const auto in_safe = compart::make_safe<counter>();
  const auto key = compart::make_safe<char>(char{42});
  counter ordinary{}, *used = &ordinary;
  const auto add = [&](long amount) { return counter_add(used, &amount); };
  const std::map<std::string, std::function<long()>> orders{
      {"pid", getpid},
      {"open", [&] { return counter_open(used); }},
      {"open_in_safe", [&] { return counter_open(used = in_safe.get()); }},
      {"add", [&] { return add(5); }},
      {"crash", [&] { return add(-1); }},
      {"close", [&] { return counter_close(used); }},
      {"read", [&] { return counter_read(used); }},
      {"peek", [&] { return counter_peek(reinterpret_cast<long>(key.get()) - 1); }},
      {"take_name", [&] { return free_text(counter_take_name(used)); }},
      {"new_text", [] { return free_text(counter_new_text()); }},
      {"own_heap", [&] { return is_in_library_heap(used->name); }},
      {"is_own", [] { return counter_is_own(counter_peek); }},
      {"version", counter_first_version}};
  for (std::string line; std::getline(std::cin, line);) std::cout << orders.at(line)() << std::endl;
}
