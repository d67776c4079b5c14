#pragma once

#include <compart/live/redirect.hpp>
#include <compart/live/refusal.hpp>
#include <memory>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Both throw std::runtime_error.
std::unique_ptr<redirect_site> make_import_site(const std::string& name);
std::unique_ptr<redirect_site> make_symbol_site(const std::string& name);

std::unique_ptr<code_editor> make_local_editor(const os::elf_module& module, const library* owner,
                                               const compartment& rules);

// Aims the imports of modules that have been loaded since.
void refresh_import_sites();

}  // namespace compart::detail
#pragma GCC visibility pop
