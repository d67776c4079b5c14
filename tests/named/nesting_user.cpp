// Usage: nesting_user decode|print|print_key

#include <pthread.h>

#include <compart/safe.hpp>
#include <cstdio>
#include <string_view>

extern "C" int nesting_decode(int has_own_handler, const char* probe);
extern "C" int nesting_print(const char* text);

namespace {

void* decode(void* root) {
  for (const int has_own_handler : {0, 1}) {
    const int in_library = nesting_decode(has_own_handler, static_cast<const char*>(root));
    std::printf("%d%d ", in_library, access(static_cast<const char*>(root), F_OK) == 0 ? 1 : 0);
  }
  return nullptr;
}

}  // namespace

int main(int argc, char** argv) {
  compart::safe_vector<char> root{'/', '\0'};
  const std::string_view task = argc == 2 ? argv[1] : "";
  if (task != "decode") return nesting_print(task == "print" ? "text" : root.data());
  decode(root.data());
  // A stack that lies below the library's.
  alignas(64) static char stack[1 << 20];
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, sizeof stack);
  pthread_t thread{};
  return pthread_create(&thread, &attributes, decode, root.data()) != 0 || pthread_join(thread, nullptr) != 0
             ? 1
             : 0;
}
