#include "backend_lists.hpp"

#include "runtime_types.hpp"

namespace compart::cli {

detail::backend_list backends_by_name(std::string_view name, const settings& code) {
  const detail::library_options own{detail::without_wheels_hash(name), code};
  const detail::option setting = own.has_backend() ? own.backends : detail::options{code}.backends;
  detail::backend_list usable;
  for (const detail::backend_kind kind : setting.checked(detail::parse_backends)) {
    if (!detail::isolates(kind)) usable.add(kind);
  }
  return usable;
}

std::string why_no_backend(const std::string& soname, std::string_view name) {
  return fmt::format(
      "cannot gate {:?} with sealed or process as its only back end, since that needs a description of each "
      "function. "
      "Set {}=auto, or --preload a wrapper for it",
      soname, detail::library_options::variable_for(detail::without_wheels_hash(name), "BACKEND").c_str());
}

}  // namespace compart::cli
