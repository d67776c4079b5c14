#pragma once

#include <compart/describe/values.hpp>
#include <compart/handles/room.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

class ledger;

// The memory of one handle or call that is `synced`: each side has a copy, and they are brought in step
// whenever control crosses. <compart/synced.hpp> has the code, so that other wrappers need not compile it.
class twin_set {
 public:
  // These return the other side's address, with the contents up to date.
  virtual library_address lend(ledger& call, const field& what, word pointer, const siblings& around) = 0;
  virtual word accept(ledger& call, const field& what, library_address pointer, const siblings& around) = 0;
  // Zero unless it is the handle's own struct, and can be taken for that type.
  [[nodiscard]] virtual word handle_at(library_address pointer, const record& type) const = 0;

  // `use` describes the handle in the call, and is null for the call's own set. `callback` describes it in
  // the callback that is about to run or has just returned, if one is.
  virtual void push(ledger& call, const shape* use, const shape* callback) = 0;
  virtual void pull(ledger& call, const shape* use, const shape* callback) = 0;
  // Only what the library goes on using.
  virtual void push_kept(ledger& call) = 0;

  // Frees what lasts until the handle is reset.
  virtual void reset() = 0;
  virtual void destroy() = 0;

 protected:
  ~twin_set() = default;
};

}  // namespace compart::detail
#pragma GCC visibility pop
