#pragma once

#include <memory>
#include <optional>

#include <compart/live/code_target.hpp>
#include <compart/live/image.hpp>
#include <compart/live/libraries.hpp>
#include <compart/live/patch_file.hpp>
#include <compart/live/python_patch.hpp>
#include <compart/live/redirect.hpp>
#include <compart/live/variant_folder.hpp>
#include <compart/runtime/helpers.hpp>

// A named change to one library or to the program, checked against this process but not yet in force.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct repair_order {
  // With `any_object` the file's content says whether it is a patch or an upgrade.
  enum class file_type : std::uint8_t { patch, python, upgrade, any_object, variants };

  file_type type = file_type::patch;
  std::string name{}, bytes{}, sha256{};
  std::string library{};            // of an upgrade or variants
  std::vector<std::string> only{};  // the functions to splice in, or to harden
  std::optional<os::nanoseconds> deadline{};
  bool is_selective = false;
  bool is_dry_run = false, must_be_in_force = false;
  std::string path{};  // as its sender saw it
};

struct patch_counter {
  call_counts& counts;
  std::uint64_t added_to_totals = 0;
};

// By the patch's name, and for good, since nothing says when the last call has left one. The repairs' mutex
// guards it.
inline std::map<std::string, patch_counter>& patch_counters() {
  static auto& all = *new std::map<std::string, patch_counter>;
  return all;
}

inline call_counts& counts_of_patch(const std::string& name) {
  if (!patch_counters().contains(name)) {
    const address_range pages = os::map_pages(0, sizeof(call_counts), os::read_write, os::private_pages);
    if (pages.size == 0) refuse("there is no memory to count its calls in. {}", os::advice_on_mapping());
    patch_counters()
        .emplace(name, patch_counter{*reinterpret_cast<call_counts*>(pages.begin)})
        .first->second.counts.prepare();
  }
  return patch_counters().at(name).counts;
}

struct build_identity {
  std::string version, build_id;
};

class repair {
 public:
  enum class kind : std::uint8_t { patch, python, upgrade, splice, redirect, hardening, code };

  struct function {
    std::string name;
    std::size_t slot_index = 0;
    const signature* type = nullptr;
    replacement in_python{};
    redirect_site* site = nullptr;  // if it has no wrapper
  };

  explicit repair(repair_order order)
      : name{std::move(order.name)},
        sha256{std::move(order.sha256)},
        bytes{std::move(order.bytes)},
        path{std::move(order.path)} {
    using enum repair_order::file_type;
    if (order.type == python) {
      load_python(order.is_dry_run);
      return;
    }
    if (order.type == repair_order::file_type::variants) {
      read_variants(order);
      return;
    }
    const elf_file file{bytes};
    const patch_manifest manifest{file};
    if (order.type == upgrade && !manifest.functions.empty()) refuse("it is a patch. Use compart apply");
    if (order.type == patch && manifest.functions.empty())
      refuse("it is not a patch: it has no COMPART_PATCH. From a new build, compart diff makes one");
    bool counts_calls = manifest.changes_code() && manifest.hooks.empty();
    file.for_each_symbol(
        [&](std::string_view each, const Elf64_Sym&) { counts_calls |= each == call_counts_symbol; });
    if (counts_calls) counts = &counts_of_patch(name);
    if (manifest.functions.empty()) {
      read_build(file.soname(), order);
    } else if (manifest.changes_code()) {
      read_code_patch(manifest);
    } else {
      manifest.library == program_name ? read_redirects(manifest) : read_patch(manifest);
    }
  }

  [[nodiscard]] const char* kind_name() const {
    constexpr const char* names[] = {"patch", "python", "upgrade", "splice", "patch", "hardening", "patch"};
    return names[static_cast<std::size_t>(is)];
  }

  [[nodiscard]] const char* library_name() const {
    return owner != nullptr ? owner->name : module_name.c_str();
  }

  // It is a copy of the library, and not a layer on one.
  [[nodiscard]] bool is_build() const { return is == kind::upgrade || is == kind::hardening; }

  [[nodiscard]] bool fits(const build_identity& copy) const {
    return is == kind::code ? build_id == copy.build_id
                            : versions.empty() || list_contains(versions, copy.version);
  }

  [[nodiscard]] std::vector<std::string> function_names() const {
    std::vector<std::string> names;
    for (const function& each : functions) names.push_back(each.name);
    return names;
  }

  std::string name, sha256, bytes, path;
  call_counts* counts = nullptr;  // null unless its calls can be counted
  kind is = kind::patch;
  library* owner = nullptr;  // null for the program
  std::string versions;      // with commas; empty for any
  std::vector<function> functions;
  std::vector<variant> variants;
  bool is_selective = false;
  // Of one that changes a module's code.
  code_patch* code = nullptr;
  std::string build_id, module_name = program_name, remarks;

 private:
  function& add_function(const std::string& wanted) {
    const std::vector<slot> slots = slots_of(*owner);
    const auto found = std::ranges::find_if(slots, [&](const slot& each) { return wanted == each.name; });
    if (found == slots.end())
      refuse("it replaces {:?}, which this process's {} does not have", wanted.substr(0, 100), owner->name);
    if (std::ranges::find(functions, wanted, &function::name) != functions.end())
      refuse("it names {} twice", wanted);
    return functions.emplace_back(
        function{wanted, static_cast<std::size_t>(found - slots.begin()), found->type});
  }

  void read_patch(const patch_manifest& manifest) {
    owner = &library_named(manifest.library);
    versions = manifest.versions;
    for (const patch_manifest::function& each : manifest.functions) {
      patch_claim here{};
      spell_signature(here.text, *add_function(each.name).type);
      if (each.signature == here.text) continue;
      refuse("it was built for {} as {}, but here that is {}. Rebuild it with this library's header",
             each.name, each.signature, +here.text);
    }
  }

  void read_redirects(const patch_manifest& manifest) {
    is = kind::redirect;
    const bool has_symbols = std::ranges::find(manifest.functions, patch_claim::type::symbol,
                                               &patch_manifest::function::kind) != manifest.functions.end();
    const std::string here = program_build_id();
    if (has_symbols && here.empty())
      refuse(
          "this program has no build ID, so nothing shows that its functions are those that the patch was "
          "made for");
    if (has_symbols && manifest.build_ids.empty())
      refuse(
          "it replaces a function of the program, so it must name the build. Add "
          "COMPART_PATCH_BUILD_ID({:?})",
          here);
    if (!manifest.build_ids.empty() && (here.empty() || !list_contains(manifest.build_ids, here)))
      refuse("it was made for the build {}, and this program is {}", manifest.build_ids,
             here.empty() ? "without a build ID" : here);
    os::line problem;
    const auto find = redirect_function<site_finder>("compart_find_site");
    tell_preloads(nullptr);
    for (const patch_manifest::function& each : manifest.functions) {
      if (image::gate_named(each.name.c_str()) != 0) refuse("{} has a wrapper. Use COMPART_PATCH", each.name);
      functions.push_back({.name = each.name, .site = find(each.kind, each.name.c_str(), problem)});
      if (functions.back().site == nullptr) refuse("{}", problem.c_str());
    }
  }

  void read_code_patch(const patch_manifest& manifest) {
    is = kind::code;
    for (const patch_manifest::function& each : manifest.functions) {
      if (each.kind != manifest.functions.front().kind)
        refuse("it has COMPART_PATCH_AT and other patches. Make one file for each kind");
      functions.push_back({each.name});
    }
    const code_target target = find_code_target(manifest);
    owner = target.owner;
    build_id = target.build_id;
    if (!target.name.empty()) module_name = target.name;
    os::line said;
    code = redirect_function<code_preparer>("compart_prepare_code")(
        {name.c_str(), bytes.data(), bytes.size(), build_id.c_str(), target.extent, target.loaded_at,
         manifest.hooks.data(), manifest.hooks.size()},
        said);
    if (code == nullptr) refuse("{}", said.c_str());
    remarks = said.c_str();
    code->counts = counts;
  }

  void read_build(const std::string& soname, const repair_order& order) {
    owner = library_with_soname(soname);
    if (order.type == repair_order::file_type::upgrade && owner != &library_named(order.library))
      refuse("it is not a build of {}: its soname is {:?}", order.library, soname);
    if (owner == nullptr)
      refuse("it has no COMPART_PATCH, and its soname {:?} is not a wrapped library's", soname);
    is = order.only.empty() ? kind::upgrade : kind::splice;
    for (const std::string& each : order.only) add_function(each);
    if (is == kind::splice && owner->version_function != nullptr && !order.is_dry_run)
      versions = own_version();
  }

  void read_variants(const repair_order& order) {
    is = kind::hardening;
    is_selective = order.is_selective;
    variants = variants_in(bytes);
    owner =
        order.library.empty() ? library_with_soname(variants.front().soname) : &library_named(order.library);
    if (owner == nullptr) refuse("nothing says which wrapped library it is for. Name that in variants.json");
    if (owner->soname == nullptr) refuse("the application's own functions cannot be hardened");
    for (const variant& each : variants) {
      if (!each.soname.empty() && each.soname != os::file_name(owner->soname))
        refuse("variant {:?} is not a build of {}: its soname is {:?}", each.name, owner->name, each.soname);
    }
    for (const std::string& each : order.only) {
      if (has_handles(*add_function(each).type))
        refuse("{} has a handle, so it cannot be hardened on its own", each);
    }
  }

  // Code that is meant for a helper never runs here.
  [[nodiscard]] std::string own_version() const {
    remote_copy* helper = owner->compartment.remote;
    if (helper == nullptr) return version_of(*owner, image{bytes, name, owner->compartment}.module());
    os::line problem;
    const std::unique_ptr<code_image> loaded{
        helper->add_image(name.c_str(), bytes.data(), bytes.size(), problem)};
    if (loaded == nullptr) refuse("{}", problem.c_str());
    return version_in_helper(*owner, *helper, *loaded);
  }

  struct python_result {
    std::vector<std::pair<std::string, replacement>> made;
    std::string versions, problem;

    python_result() = default;
    python_result(const python_result&) = delete;
    python_result& operator=(const python_result&) = delete;
    ~python_result() {
      for (const auto& [function_name, each] : made) each.destroy(each.closure);
    }
  };

  void load_python(bool only_compiles) {
    is = kind::python;
    os::line problem;
    const auto load = reinterpret_cast<python_loader>(
        plug_in_function("compart-python.so", "compart_load_python", problem));
    if (load == nullptr) refuse("the Python plug-in cannot be loaded: {}", problem.c_str());
    load({name.c_str(), bytes.data(), bytes.size(), only_compiles, counts = &counts_of_patch(name), &python_,
          [](void* result, const char* function_name, const replacement& made) {
            static_cast<python_result*>(result)->made.emplace_back(function_name, made);
          },
          [](void* result, const char* named, const char* failure) {
            static_cast<python_result*>(result)->versions = named;
            if (failure != nullptr) static_cast<python_result*>(result)->problem = failure;
          }});
    if (!python_.problem.empty()) refuse("{}", python_.problem);
    if (only_compiles) return;
    if (python_.made.empty()) refuse("it is not a patch: it has no function with @compart.patch");
    if (python_.made.size() > most_patched_functions)
      refuse("it replaces more than {} functions", most_patched_functions);
    versions = python_.versions;
    owner = &library_with(python_.made.front().first);
    for (const auto& [function_name, made] : python_.made) {
      if (const library& other = library_with(function_name); &other != owner)
        refuse("it is for both {} and {}. Make one file for each library", owner->name, other.name);
      function& added = add_function(function_name);
      if (added.type->fails == failure_way::handler || added.type->fails == failure_way::jump)
        refuse("{} may leave by longjmp, which Python cannot survive. Write a native patch", function_name);
      added.in_python = made;
      added.in_python.slot_index = added.slot_index;
    }
  }

  static library& library_with(const std::string& function_name) {
    tell_preloads(function_name.c_str());
    for (library* each : wrapped_libraries()) {
      if (std::ranges::any_of(slots_of(*each),
                              [&](const slot& wrapped) { return function_name == wrapped.name; }))
        return *each;
    }
    refuse("it replaces {:?}, which this process does not wrap", function_name.substr(0, 100));
  }

  python_result python_;
};

using repair_pointer = std::shared_ptr<const repair>;

}  // namespace compart::detail
#pragma GCC visibility pop
