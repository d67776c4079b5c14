#pragma once

#include <compart/live/repair.hpp>

// What repairs put in memory: copies of a library, and the layers of patches on each.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The generations of a library's tables through which a call can reach some code.
struct table_span {
  std::uint64_t first = 0, end = 0;
};

struct build {
  // With no upgrade it is the file that the loader gave.
  build(library& of, repair_pointer upgrade, bool is_first) : owner{of}, source{std::move(upgrade)} {
    compartment rules = owner.rules;
    if (source != nullptr) rules.code = code.emplace(source->bytes, source->name, owner.rules).code;
    const os::elf_module module = os::module_containing(rules.code.data());
    version = owner.soname != nullptr ? version_of(owner, module) : "";
    for (const slot& each : source != nullptr ? slots_of(owner) : std::vector<slot>{}) {
      if (each.original != nullptr && has_handles(*each.type) && function_in(module, each.name) == nullptr)
        refuse("it lacks {}, which this process may need for a handle", each.name);
    }
    copy = is_first ? owner.first_copy : make_private<library_copy>();
    if (!is_first) copy->rules = rules;
  }
  build(const build&) = delete;
  build& operator=(const build&) = delete;
  ~build() {
    if (copy != owner.first_copy) destroy_private(copy);
  }

  // Where an older build lacks a function that needs no handle, the first copy's will do.
  [[nodiscard]] void* own_function(const slot& wanted) const {
    void* found = code ? function_in(code->module(), wanted.name) : nullptr;
    return found != nullptr || (code && has_handles(*wanted.type)) ? found : wanted.original;
  }

  library& owner;
  repair_pointer source;
  std::optional<image> code;
  std::string version;
  library_copy* copy = nullptr;
  std::uint64_t served_until = 0;  // the first generation in which it took no new handles
  table_span tables;
};

// One repair on one build; or on all of them, if it is in Python.
struct layer {
  struct hook {
    std::size_t slot_index;
    void* entry;
    patch_link<void*>* link;  // null in a splice
    void* next = nullptr;
  };

  layer(repair_pointer repaired, const build* base) : source{std::move(repaired)}, on{base} {
    if (source->is == repair::kind::python) {
      for (const repair::function& each : source->functions)
        *replacements.emplace_back(make_private<replacement>()) = each.in_python;
      return;
    }
    code.emplace(source->bytes, source->name, on->copy->rules);
    for (const repair::function& each : source->functions) {
      if (source->is == repair::kind::splice) {
        hooks.push_back({each.slot_index, function_in(code->module(), each.name.c_str()), nullptr});
        if (hooks.back().entry == nullptr) refuse("it does not have {}", each.name);
      } else {
        auto& link = code->exported<patch_link<void*>>("compart_patch_" + each.name);
        hooks.push_back({each.slot_index, link.entry, &link});
      }
    }
    if (source->is == repair::kind::patch)
      *(services = code->exported<patch_services*>("compart_patch_services")) = {
          find_for_patch, const_cast<build*>(on), false};
  }
  layer(const layer&) = delete;
  layer& operator=(const layer&) = delete;
  ~layer() {
    for (replacement* each : replacements) destroy_private(each);
  }

  repair_pointer source;
  const build* on;
  std::optional<image> code;
  std::vector<hook> hooks;
  std::vector<replacement*> replacements;
  patch_services* services = nullptr;
  table_span tables;

 private:
  // As for the library itself, a patch's calls to that library go straight to it. Others pass their gates.
  static void* find_for_patch(void* context, const char* library_name, const char* function) {
    const library_service service;
    const build& base = *static_cast<const build*>(context);
    const os::locked lock{process().libraries->mutex};
    for (const library* each = process().libraries->first; each != nullptr; each = each->next) {
      for (const slot& wrapped :
           std::strcmp(each->name, library_name) == 0 ? each->current.load()->slots : std::span<slot>{}) {
        if (std::strcmp(wrapped.name, function) != 0) continue;
        return each == &base.owner && each->soname != nullptr ? base.own_function(wrapped)
                                                              : bytes_at(wrapped.gate);
      }
    }
    return nullptr;
  }
};

}  // namespace compart::detail
#pragma GCC visibility pop
