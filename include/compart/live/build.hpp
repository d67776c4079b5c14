#pragma once

#include <compart/live/repair.hpp>
#include <compart/start/imports.hpp>

// What repairs put in memory: copies of a library, and the layers of patches on each.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The generations of a library's tables through which a call can reach some code.
struct table_span {
  std::uint64_t first = 0, end = 0;
};

inline void check_is_described(const library& owner) {
  if (!owner.is_described)
    refuse("{} is gated by name, and another copy needs descriptions of its functions", owner.name);
}

template <class Has>
void check_functions_of_build(const library& owner, bool is_isolated, Has has) {
  for (const slot& each : slots_of(owner)) {
    // Where the first copy is in this process, it can answer for a function that needs no handle.
    const bool is_needed = each.original != nullptr && (is_isolated || has_handles(*each.type));
    if (!has(each.name) && is_needed) refuse("it lacks {}, which this process may need", each.name);
  }
}

struct build : build_identity {
  // The first copy.
  explicit build(library& of) : owner{of}, copy{of.first_copy} {
    if (owner.soname == nullptr) return;
    const os::elf_module module = os::module_containing(owner.compartment.code.data());
    version = version_of(owner, module);
    build_id = build_id_of(module);
  }

  // With no upgrade it is the file that the loader gave.
  build(library& of, repair_pointer upgrade, backend_kind kind)
      : build_identity{static_cast<const build_identity&>(build{of})}, owner{of}, source{std::move(upgrade)} {
    check_is_described(owner);
    if (isolates(kind)) check_all_imports_described(kind);
    if (source != nullptr) build_id = is_hardened() ? "" : elf_file{source->bytes}.build_id();
    compartment compartment = owner.compartment;
    compartment.kind = kind;
    compartment.number = ++process().libraries->copies_made;
    if (isolates(kind)) {
      start_isolated(kind);
      compartment.remote = remote.get();
      compartment.backend = &remote->runner();
    } else if (source != nullptr) {
      code = std::make_unique<image>(source->bytes, source->name, compartment);
      compartment.code = code->range;
      version = version_of(owner, code->module());
    }
    if (is_hardened()) choose_hardened_functions();
    if (source != nullptr && !is_hardened()) {
      check_functions_of_build(owner, remote != nullptr, [&](const char* name) {
        return (remote != nullptr ? remote->library_code() : *code).function(name) != nullptr;
      });
    }
    copy = make_private<library_copy>();
    copy->compartment = compartment;
  }

  build(const build&) = delete;
  build& operator=(const build&) = delete;
  ~build() {
    if (copy != owner.first_copy) destroy_private(copy);
  }

  [[nodiscard]] bool is_hardened() const {
    return source != nullptr && source->is == repair::kind::hardening;
  }

  // Of variants: whether new handles and calls with none come here.
  [[nodiscard]] bool takes(const slot& wanted) const {
    return source->functions.empty() ? std::ranges::find(left_out, wanted.name) == left_out.end()
                                     : std::ranges::find(source->functions, wanted.name,
                                                         &repair::function::name) != source->functions.end();
  }

  [[nodiscard]] void* own_function(const slot& wanted) const {
    if (copy->compartment.remote != nullptr)
      return copy->compartment.remote->library_code().function(wanted.name);
    void* found = code != nullptr ? code->function(wanted.name) : nullptr;
    return found != nullptr || (code != nullptr && has_handles(*wanted.type)) ? found : wanted.original;
  }

  // A patch, or another build to take functions from.
  [[nodiscard]] std::unique_ptr<code_image> load_beside(const repair& added) const {
    if (copy->compartment.remote == nullptr) {
      auto loaded = std::make_unique<image>(added.bytes, added.name, copy->compartment);
      if (added.is == repair::kind::patch) loaded->connect(find_for_patch, this);
      return loaded;
    }
    os::line problem;
    std::unique_ptr<code_image> loaded{copy->compartment.remote->add_image(
        added.name.c_str(), added.bytes.data(), added.bytes.size(), problem)};
    if (loaded == nullptr) refuse("{}", problem.c_str());
    return loaded;
  }

  code_editor& editor() {
    if (copy->compartment.remote != nullptr) return copy->compartment.remote->editor();
    if (local_editor_ == nullptr)
      local_editor_ =
          editor_for(os::module_containing(copy->compartment.code.data()), &owner, copy->compartment);
    return *local_editor_;
  }

  library& owner;
  repair_pointer source;
  std::unique_ptr<image> code;
  std::unique_ptr<remote_copy> remote;
  std::vector<std::string> left_out;  // of a hardening
  library_copy* copy = nullptr;
  std::uint64_t served_until = 0;  // the first generation in which it took no new handles
  table_span tables;

 private:
  // A program that starts so gets a warning. One that is running would end at its next such call.
  void check_all_imports_described(backend_kind kind) const {
    if (this_thread().looks_at_modules || owner.compartment.remote != nullptr) return;
    os::line found;
    {
      const os::locked lock{process().libraries->mutex};
      os::for_each_module([&](const os::elf_module& user) {
        if (const auto names = undescribed_imports(owner, user); names.size() != 0 && found.size() == 0)
          found.add("{} imports {}", user.path(), names.c_str());
      });
    }
    if (found.size() != 0)
      refuse("{} cannot run functions that have no description, and {}",
             kind == backend_kind::process ? "a helper" : place_of(kind), found.c_str());
  }

  void start_isolated(backend_kind kind) {
    remote_order order{kind, owner.name, owner.system_calls, owner.compartment.code};
    std::vector<variant_order> variants;
    if (is_hardened()) {
      for (const variant& each : source->variants) variants.push_back(each.order());
      order.variants = variants.data();
      order.variant_count = variants.size();
      order.is_selective = source->is_selective;
      order.version_function = owner.version_function;
    } else if (source != nullptr) {
      order.name = source->name.c_str();
      order.bytes = source->bytes.data();
      order.size = source->bytes.size();
    }
    os::line problem;
    if (const remote_services* services = start_remote_services(kind, problem))
      remote.reset(services->make_copy(order, problem));
    if (remote == nullptr) refuse("{}", problem.c_str());
    if (source != nullptr) version = version_in_helper(owner, *remote, remote->library_code());
  }

  // A version cannot have the functions that came after it. If they need no handle, they stay where they are.
  void choose_hardened_functions() {
    const std::string own_version = build{owner}.version;
    for (std::size_t rank = 0; rank < source->variants.size(); ++rank) {
      const variant& each = source->variants[rank];
      std::vector<slot> missing = slots_of(owner);
      std::erase_if(missing, [&](const slot& wrapped) {
        return wrapped.original == nullptr || !takes(wrapped) || each.exports.contains(wrapped.name);
      });
      if (missing.empty()) continue;
      const std::string its_version = version_in_helper(owner, *remote, remote->library_code(), rank);
      const bool is_older = !its_version.empty() && strverscmp(its_version.c_str(), own_version.c_str()) < 0;
      for (const slot& wrapped : missing) {
        if (!is_older || has_handles(*wrapped.type) || !source->functions.empty())
          refuse("variant {:?} lacks {}, which this process may need", each.name, wrapped.name);
        left_out.emplace_back(wrapped.name);
      }
    }
  }

  // As for the library itself, a patch's calls to that library go straight to it. Others pass their gates.
  static void* find_for_patch(void* context, const char* library_name, const char* function) {
    const library_service service;
    const build& base = *static_cast<const build*>(context);
    const os::locked lock{process().libraries->mutex};
    const library* named = process().libraries->first;
    while (named != nullptr && std::strcmp(named->name, library_name) != 0) named = named->next;
    for (const slot& wrapped : named != nullptr ? named->current.load()->slots : std::span<slot>{}) {
      if (std::strcmp(wrapped.name, function) != 0) continue;
      return named == &base.owner && named->soname != nullptr ? base.own_function(wrapped)
                                                              : bytes_at(wrapped.gate);
    }
    return nullptr;
  }

  std::unique_ptr<code_editor> local_editor_;
};

// One repair on one build; or on all of them, if it is in Python.
struct layer {
  struct hook {
    const repair::function* function;
    void* entry;
    void* next = nullptr;
    void* linked = nullptr;  // what the patch was last told is next
  };

  layer(repair_pointer repaired, const build* base) : source{std::move(repaired)}, on{base} {
    if (source->is == repair::kind::python) {
      for (const repair::function& each : source->functions)
        *replacements.emplace_back(make_private<replacement>()) = each.in_python;
      return;
    }
    code = on->load_beside(*source);
    if (source->counts != nullptr) code->count_calls_in(*source->counts);
    for (const repair::function& each : source->functions) {
      hooks.push_back(
          {&each, is_patch() ? code->patch_entry(each.name.c_str()) : code->function(each.name.c_str())});
      if (hooks.back().entry == nullptr) refuse("it does not have {}", each.name);
    }
  }
  layer(const layer&) = delete;
  layer& operator=(const layer&) = delete;
  ~layer() {
    for (replacement* each : replacements) destroy_private(each);
  }

  [[nodiscard]] bool is_patch() const { return source->is == repair::kind::patch; }

  void connect() {
    for (hook& each : hooks) {
      if (is_patch() && each.linked != each.next)
        code->link(each.function->name.c_str(), each.linked = each.next, each.next);
    }
  }

  [[nodiscard]] bool covers(const layer& inner) const {
    return std::ranges::any_of(hooks, [&](const hook& each) {
      return std::ranges::find(inner.hooks, each.linked, &hook::entry) != inner.hooks.end();
    });
  }

  // Under another patch, a change of table does not take a patch out, and that one's links change one by one.
  void retire(const layer* successor) const {
    for (const hook& each : hooks) {
      void* instead = each.linked;
      for (const hook& other : successor != nullptr ? std::span{successor->hooks} : std::span<const hook>{}) {
        if (other.function->slot_index == each.function->slot_index) instead = other.entry;
      }
      code->link(each.function->name.c_str(), each.linked, instead);
    }
    code->retire();
  }

  repair_pointer source;
  const build* on;
  std::unique_ptr<code_image> code;
  std::vector<hook> hooks;
  std::vector<replacement*> replacements;
  table_span tables;
};

}  // namespace compart::detail
#pragma GCC visibility pop
