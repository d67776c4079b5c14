#pragma once

#include <set>

#include "edit_list.hpp"
#include "prepared_patch.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Where one instance of a module runs: in the application, a sealed compartment or a helper. Each function
// may throw std::runtime_error.
class code_space {
 public:
  struct loaded_file {
    word handle, bias;
  };

  [[nodiscard]] virtual word base() const = 0;
  // Zero if there is none.
  virtual word find_room(address_range module, std::size_t size) = 0;
  virtual loaded_file load(const std::string& name, std::string_view bytes) = 0;
  virtual void unload(word handle) = 0;
  // Of a file with hooks.
  virtual word entry_of(word handle, const std::string& symbol) = 0;
  virtual void count_calls(word handle, call_counts& counts) = 0;
  // Where code there counts what is to be added to these.
  virtual word place_for(call_counts& counts) = 0;
  virtual bool map_code(word place, std::string_view code) = 0;
  virtual wire::edit_result edit(const wire::edit_order& order) = 0;
  // What the module's own code has for the address of this function.
  [[nodiscard]] virtual word pointer_to(word function) const { return function; }

 protected:
  ~code_space() = default;
};

using patch_list = std::vector<const prepared_patch*>;
patch_list list_of(code_patch* const* patches, std::size_t count);

// Throws std::runtime_error if two change the same code.
void check_apart(const patch_list& wanted, const patch_list& in_force);

// Keeps the code of one instance of a module in line with a list of patches. Nothing says when a thread has
// left a patch's code, so that stays loaded, and serves again when the file comes again.
class edited_module {
 public:
  // All of them change together. If it throws, nothing has changed. Returns for how long threads were
  // stopped.
  os::nanoseconds set(code_space& space, const patch_list& wanted);
  // Running calls of the functions with these numbers get the new callees too.
  os::nanoseconds release(code_space& space, const prepared_patch& patch,
                          const std::set<std::uint32_t>& functions);

  [[nodiscard]] const patch_list& in_force() const { return in_force_; }

 private:
  struct instance {
    word start = 0;
    std::vector<word> variables;
    std::set<std::uint32_t> released;
    std::vector<word> exits;  // where each leads now
  };

  instance load(code_space& space, const prepared_patch& patch);
  [[nodiscard]] word earlier_variable(const prepared_patch& patch, const plan::variable& wanted) const;
  void add_edit(edit_list& list, word base, const prepared_patch& patch, const plan::edit& edit,
                bool is_undone) const;
  [[nodiscard]] word way_to(word base, word target, const patch_list& wanted) const;

  std::map<const prepared_patch*, instance> instances_;
  patch_list in_force_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
