// compart-redirect.so: leads calls of functions that have no wrapper to a patch, and changes code.

#include <list>
#include <map>

#include "prepared_patch.hpp"
#include "sites.hpp"

namespace compart::detail {

#pragma GCC visibility push(default)

// The repairs' mutex is held.
extern "C" redirect_site* compart_find_site(patch_claim::type kind, const char* name, os::line& problem) try {
  static auto& known =
      *new std::map<std::pair<patch_claim::type, std::string>, std::unique_ptr<redirect_site>>;
  std::unique_ptr<redirect_site>& site = known[{kind, name}];
  if (site == nullptr)
    site = kind == patch_claim::type::imported ? make_import_site(name) : make_symbol_site(name);
  return site.get();
} catch (const std::runtime_error& error) {
  problem.add("{}", error.what());
  return nullptr;
}

// A file that comes again gets what it had, so cycles do not pile up.
extern "C" code_patch* compart_prepare_code(const code_patch_order& order, os::line& problem) try {
  static auto& known = *new std::list<prepared_patch>;
  const std::string_view bytes{order.bytes, order.size};
  auto found = std::ranges::find_if(known, [&](const prepared_patch& each) {
    return each.name == order.name && each.file == bytes && each.build_id == order.build_id;
  });
  if (found == known.end()) {
    std::list<prepared_patch> made(1);
    prepared_patch& patch = made.front();
    patch.name = order.name;
    patch.file = bytes;
    patch.build_id = order.build_id;
    patch.module = order.module;
    if (order.hook_count == 0) {
      read_diff(patch);
    } else {
      plan_hooks(patch, os::module_containing(bytes_at(order.loaded_at)), {order.hooks, order.hook_count});
    }
    found = made.begin();
    known.splice(known.end(), made);
  }
  problem.add("{}", found->remarks);
  return &*found;
} catch (const std::runtime_error& error) {
  problem.add("{}", error.what());
  return nullptr;
}

extern "C" code_editor* compart_make_editor(word address, const library* owner, const compartment& rules) {
  return make_local_editor(os::module_containing(bytes_at(address)), owner, rules).release();
}

extern "C" void compart_catch_up(const char* /*wanted*/) { refresh_import_sites(); }

#pragma GCC visibility pop

}  // namespace compart::detail
