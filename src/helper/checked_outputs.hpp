#pragma once

#include "checked_findings.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// Compares what one call wrote to its outputs with what their `.used`, or their cursors, say that it wrote.
class checked_outputs {
 public:
  // Before the library runs, for each loan that has a new copy.
  void mark(ledger& call, loan& lent);
  // Once the loans are settled.
  [[nodiscard]] std::optional<finding> find_mistake(ledger& call, word result) const;

 private:
  struct output {
    const loan* lent;
    word marker;       // zero for one that is also an input, and so started as the original
    std::size_t size;  // as far as it is compared

    [[nodiscard]] bool is_unchanged(std::size_t offset) const;
    [[nodiscard]] std::optional<std::size_t> first_gap() const;
    [[nodiscard]] std::size_t end_of_writing() const;
    [[nodiscard]] std::size_t rows_written() const;
  };

  void mark_rows(ledger& call, loan& lent);
  static std::optional<finding> find_mistake_in_rows(const ledger& call, const output& rows, word result);

  call_vector<output> outputs_;
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
