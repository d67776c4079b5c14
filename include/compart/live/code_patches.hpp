#pragma once

#include <compart/live/repair.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Changes the code of several modules, or of several copies of one, all or none.
class code_change {
 public:
  explicit code_change(bool is_dry_run = false) : is_dry_run_{is_dry_run} {}
  code_change(const code_change&) = delete;
  code_change& operator=(const code_change&) = delete;
  ~code_change() {
    for (const auto& [editor, patches] : undo_) {
      if (os::line problem; !editor->set(patches.data(), patches.size(), problem))
        os::say("a change of code that was refused cannot be taken back: {}.", problem.c_str());
    }
  }

  // Those of the repairs that are for this build.
  static std::vector<code_patch*> patches_for(const std::string& build_id,
                                              const std::vector<repair_pointer>& repairs) {
    std::vector<code_patch*> found;
    for (const repair_pointer& each : repairs) {
      if (each->code != nullptr && each->build_id == build_id) found.push_back(each->code);
    }
    return found;
  }

  // Throws std::runtime_error.
  void add(code_editor& editor, std::vector<code_patch*> before, const std::vector<code_patch*>& wanted) {
    os::line problem;
    if (!(editor.*(is_dry_run_ ? &code_editor::can_set : &code_editor::set))(wanted.data(), wanted.size(),
                                                                             problem))
      refuse("{}", problem.c_str());
    if (!is_dry_run_) undo_.emplace_back(&editor, std::move(before));
  }

  void keep() { undo_.clear(); }

 private:
  std::vector<std::pair<code_editor*, std::vector<code_patch*>>> undo_;
  bool is_dry_run_;
};

inline std::string settle(code_editor& editor, const repair& applied) {
  os::line remarks;
  editor.settle(*applied.code, remarks);
  return remarks.c_str();
}

// Keeps the code of the program, and of its libraries that have no gate, in line with a list of repairs.
class ungated_code {
 public:
  void reconcile(const std::vector<repair_pointer>& before, const std::vector<repair_pointer>& wanted,
                 code_change& change) {
    for (const repair_pointer& each : wanted) {
      for (const os::elf_module& module :
           each->code != nullptr ? modules_with(each->build_id) : std::vector<os::elf_module>{}) {
        if (editors_.contains(module.extent().begin)) continue;
        module.pin();
        editors_[module.extent().begin] = {each->build_id, editor_for(module, nullptr, compartment{})};
      }
    }
    for (const auto& [start, each] : editors_) {
      const std::vector<code_patch*> had = code_change::patches_for(each.build_id, before),
                                     gets = code_change::patches_for(each.build_id, wanted);
      if (had != gets) change.add(*each.editor, had, gets);
    }
  }

  std::string settle(const repair& applied) {
    std::string remarks;
    for (const auto& [start, each] : editors_) remarks += detail::settle(*each.editor, applied);
    return remarks;
  }

 private:
  struct edited {
    std::string build_id;
    std::unique_ptr<code_editor> editor;
  };

  std::map<word, edited> editors_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
