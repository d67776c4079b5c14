#pragma once

#include <compart/runtime/policy.hpp>

#include "module_symbols.hpp"
#include "wrappers.hpp"

namespace compart::cli {

// The process that compart run would start, as far as its files and the environment tell.
class [[gnu::visibility("hidden")]] planned_process {
 public:
  // Throws std::runtime_error if compart's own files cannot be read, or are of another layout. Settings that
  // would stop any program end the command, with the same message.
  planned_process(const std::string& program, const std::vector<std::string>& preloads,
                  const std::vector<std::string>& gates);

  // What would stop it under every back end.
  [[nodiscard]] const std::vector<std::string>& obstacles() const { return obstacles_; }
  // In the loader's order, with the program first.
  [[nodiscard]] const std::vector<module_symbols>& modules() const { return symbols_; }
  // Null if it cannot be read.
  [[nodiscard]] const module_file* program() const { return files_.program().get(); }
  [[nodiscard]] const process_wrappers& wrappers() const { return *wrappers_; }
  // The libraries that --gate names, by their sonames.
  [[nodiscard]] const std::map<std::string, module_symbols>& gates() const { return gates_; }

  // All of it, because of --gate or of a COMPART_LIBRARY that stands alone.
  [[nodiscard]] bool is_gated_by_name(const module_file& library) const;
  // Null if no wrapper describes it.
  [[nodiscard]] const process_wrappers::wrapper* wrapper_of(const module_file& library) const;
  [[nodiscard]] detail::backend_kind backend_of(const process_wrappers::wrapper& wrapper) const;
  // Whether COMPART_ALLOW_UNGATED lets these functions of the module through.
  [[nodiscard]] bool is_exempt(const module_file& module, const function_names& functions) const;

 private:
  template <class Step>
  void note_refusal(Step step);
  void read_wrappers(const std::string& program, const std::vector<std::string>& preloads);
  void read_modules();

  linked_modules files_;
  std::unique_ptr<const process_wrappers> wrappers_;
  std::vector<module_symbols> symbols_;
  std::map<std::string, module_symbols> gates_;
  std::vector<std::string> obstacles_;
  detail::policy defaults_{};
  const detail::policy_table* policies_ = nullptr;
  const char* exemptions_ = "";
};

}  // namespace compart::cli
