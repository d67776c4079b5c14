#pragma once

#include <compart/marshal/ledger.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct continuation;

// A call on its way from the gate to one copy of a library.
struct library_call {
  const signature& type;
  const struct compartment& compartment;
  caller made_by;
  void* target;
  const word* arguments;
  const continuation& path;
  word instance = 0;  // unless zero, the one that has the library's settings, and so has to take the call
  int tries = 1;
};

enum class ending : std::uint8_t {
  returned,
  again,   // nothing has happened, and another attempt may succeed
  failed,  // the violation has been reported, and the level's ledger is still open
};

struct crossed {
  word result;
  word is_settled;  // the call went down the whole path after all
};
using crossing = crossed (*)(word, word, word, word, word, const struct binding*);

// Runs a library's code.
class backend {
 public:
  virtual ending attempt(level& frame, const library_call& call, result_words& result) const = 0;
  // It changes whenever the library's variables start afresh, and is never zero.
  [[nodiscard]] virtual word instance(const compartment& copy) const { return copy.number; }
  // For a back end that isolates. Null if every such call needs the whole path.
  [[nodiscard]] virtual crossing short_cut_for(const signature& /*type*/) const { return nullptr; }

 protected:
  ~backend() = default;
};

}  // namespace compart::detail
#pragma GCC visibility pop
