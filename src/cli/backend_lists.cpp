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

}  // namespace

detail::backend_list backends_by_name(const std::string& soname, const settings& code) {
  const detail::library_options own{name_in_variables(soname), code};
  const detail::option setting = own.has_backend() ? own.backends : detail::options{code}.backends;
  detail::backend_list usable;
  for (const detail::backend_kind kind : setting.checked(detail::parse_backends)) {
    if (kind != detail::backend_kind::process) usable.add(kind);
  }
  return usable;
}

std::string why_no_backend(const std::string& soname) {
  return fmt::format(
      "cannot gate {:?} with process as its only back end, since that needs a description of each function. "
      "Set {}=auto, or --preload a wrapper for it",
      soname, detail::library_options::variable_for(name_in_variables(soname), "BACKEND").c_str());
}

}  // namespace compart::cli
