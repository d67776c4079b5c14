#include "backend_lists.hpp"

#include <compart/runtime/sonames.hpp>

#include "runtime_types.hpp"

namespace compart::cli {
namespace {

std::string name_in_variables(const std::string& soname) {
  std::string name{detail::name_for_soname(soname)};
  std::ranges::replace_if(
      name, [](unsigned char each) { return std::isalnum(each) == 0; }, '_');
  return name;
}

// The option refers to `own`.
detail::option backend_option(const detail::library_options& own, const settings& code) {
  return own.has_backend() ? own.backends : detail::options{code}.backends;
}

}  // namespace

detail::backend_list backends_by_name(const std::string& soname, const settings& code) {
  const detail::library_options own{name_in_variables(soname), code};
  detail::backend_list usable;
  for (const detail::backend_kind kind : backend_option(own, code).checked(detail::parse_backends)) {
    if (kind != detail::backend_kind::process) usable.add(kind);
  }
  return usable;
}

std::string why_no_backend(const std::string& soname, const settings& code) {
  const detail::library_options own{name_in_variables(soname), code};
  return fmt::format(
      "cannot gate {:?}: {} names only process, which needs a description of each function. Set {}=auto, or "
      "--preload a wrapper for it",
      soname, backend_option(own, code).variable(), own.backend_variable.c_str());
}

}  // namespace compart::cli
