#pragma once

#include "entries.hpp"
#include "patch_image.hpp"
#include "selection.hpp"

namespace compart::diff {

// Takes functions from the new build, with all that they need and the running one lacks. Their other
// references are led to the running build.
class linker {
 public:
  linker(const builds& both, const comparison& compared, const selection& chosen);

  // Code whose references lead to addresses of the new build, or wherever `lead` says. Returns its address.
  word add_code(const assembler& code,
                const std::function<destination(const assembler::reference&)>& lead = {});
  word add_code(const framed_code& framed);

  patch_image image;
  item_set taken;
  std::vector<plan::variable> variables;
  std::set<std::string> new_strings;

 private:
  destination take(const item& wanted, word offset);
  void copy(const item& wanted);
  void link(const item& user, const reference& made);
  void import(const item& user, const reference& made);
  void reach_through_slot(const item& user, const reference& made, const reading& far);
  destination to_function(const item& user, const reference& made, const reading& target);
  destination to_variable(const reading& target);
  destination to_constant(const item& user, const reference& made, const reading& target);
  destination to_anonymous(const item& user, const reference& made, const reading& target);
  [[nodiscard]] const item* old_string_for(const item& user, const reference& made, const item& text) const;
  [[nodiscard]] bool needs_own_copy(const item& old, const item& next) const;
  void check_all_is_reached() const;
  void keep_signals_from_ubsan();

  const builds& both_;
  const comparison& compared_;
  const selection& chosen_;
  std::vector<const item*> waiting_;
  std::set<const elf_section*> kept_sections_;
  std::map<const item*, std::uint32_t> variable_numbers_;
  std::multimap<std::string_view, const item*> old_strings_;
};

}  // namespace compart::diff
