#pragma once

#include "draft.hpp"

namespace compart::wrap {

// The handles, structs and callbacks of a draft, each after those that it refers to.
class type_table {
 public:
  explicit type_table(const c_header& header);

  // Returns its name: `stem` and `suffix`, with a number if that is taken. The same type is declared once.
  std::string declare(drafted_type type, std::string_view stem, std::string_view suffix);

  // Takes back the later ones, which nothing refers to after all.
  void keep_first(std::size_t count);

  [[nodiscard]] const std::vector<drafted_type>& all() const { return types_; }

 private:
  std::set<std::string> taken_;
  std::vector<drafted_type> types_;
};

}  // namespace compart::wrap
