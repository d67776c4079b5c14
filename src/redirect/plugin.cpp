// compart-redirect.so: leads calls of functions that have no wrapper to a patch.

#include <map>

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

extern "C" void compart_catch_up(const char* /*wanted*/) { refresh_import_sites(); }

#pragma GCC visibility pop

}  // namespace compart::detail
