#pragma once

#include <compart/settings.hpp>
#include <map>
#include <set>

#include "linked_modules.hpp"

namespace compart::cli {

// The wrappers and the settings that a process would start with, from its preload files and its own modules.
class [[gnu::visibility("hidden")]] process_wrappers {
 public:
  // Of one library. Several files may each describe a part of it.
  struct wrapper {
    std::string name;
    std::string loaded_as;                 // its soname, or a path
    std::set<std::string_view> functions;  // with none, all of it is gated by name
    module_pointer linked_into;            // null if only preload files have it
    // Functions for which that module has another definition, and those that it has to export and does not.
    std::set<std::string_view> overridden, unexported;
  };

  // Throws std::runtime_error if a file is damaged.
  process_wrappers(linked_modules& modules, const std::vector<std::string>& preloads);

  [[nodiscard]] const std::map<std::string, wrapper>& by_soname() const { return wrappers_; }
  // Null if there is none.
  [[nodiscard]] const wrapper* find(const std::string& soname) const;
  [[nodiscard]] bool describes(const std::string& soname) const;
  // In reports and settings.
  [[nodiscard]] std::string name_of(const std::string& soname) const;
  [[nodiscard]] const settings& settings_in_code() const { return settings_; }

 private:
  void add(const module_pointer& module, bool is_linked, const library_search& search);

  std::vector<module_pointer> files_;  // the texts lie in them
  std::map<std::string, wrapper> wrappers_;
  settings settings_;
  bool has_settings_ = false;
};

}  // namespace compart::cli
