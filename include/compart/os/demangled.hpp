#pragma once

#include <cxxabi.h>

#include <cstdlib>
#include <cstring>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The name as the source has it, if malloc may be used.
class demangled {
 public:
  [[gnu::cold]] demangled(const char* name, bool may_allocate)
      : name_{name},
        plain_{may_allocate && std::strncmp(name, "_Z", 2) == 0
                   ? abi::__cxa_demangle(name, nullptr, nullptr, nullptr)
                   : nullptr} {}
  demangled(const demangled&) = delete;
  demangled& operator=(const demangled&) = delete;
  ~demangled() { std::free(plain_); }

  [[nodiscard]] const char* c_str() const { return plain_ != nullptr ? plain_ : name_; }

 private:
  const char* name_;
  char* plain_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
