#include "linked_modules.hpp"

namespace compart::cli {

linked_modules::linked_modules(const std::string& program) : program_{module_or_null(program)} {
  searches_.emplace_back(program_.get());
  if (program_ == nullptr) return;
  modules_.push_back(program_);
  request_libraries_of(*program_);
}

module_pointer linked_modules::find(const std::function<bool(const module_file&)>& is_wanted) {
  for (std::size_t index = 0; index < modules_.size() || read_next(); ++index) {
    if (is_wanted(*modules_[index])) return modules_[index];
  }
  return nullptr;
}

const std::vector<module_pointer>& linked_modules::all() {
  while (read_next()) {
  }
  return modules_;
}

const std::vector<linked_modules::missing_library>& linked_modules::missing() {
  all();
  return missing_;
}

void linked_modules::add(const module_pointer& library, const library_search& parent) {
  for (const module_pointer& each : modules_) {
    if (each->is_same_as(*library)) return;
  }
  modules_.push_back(library);
  searches_.emplace_back(library.get(), &parent);
  request_libraries_of(*library);
}

void linked_modules::request_libraries_of(const module_file& module) {
  if (std::string soname = module.elf().soname(); !soname.empty()) names_.insert(std::move(soname));
  for (const std::string_view name : module.elf().dynamic_texts(DT_NEEDED))
    requests_.push_back({std::string{name}, module.path(), &searches_.back()});
}

// False if no library is left.
bool linked_modules::read_next() {
  const std::size_t before = modules_.size();
  for (; modules_.size() == before && !requests_.empty(); requests_.pop_front()) {
    const request& next = requests_.front();
    if (!names_.insert(next.name).second) continue;
    const std::string path = next.search->path_of(next.name);
    if (const module_pointer library = module_or_null(path)) {
      add(library, *next.search);
    } else {
      missing_.push_back({next.name, next.needed_by, path});
    }
  }
  return modules_.size() != before;
}

}  // namespace compart::cli
