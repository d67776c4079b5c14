#include "library_search.hpp"

#include <dlfcn.h>
#include <gnu/lib-names.h>

#include <filesystem>

#include "loader_cache.hpp"

namespace compart::cli {
namespace {

std::string with_origin(std::string path, const std::string& origin) {
  for (const std::string_view token : {"$ORIGIN", "${ORIGIN}"}) {
    for (std::size_t at = 0; (at = path.find(token, at)) != std::string::npos; at += origin.size())
      path.replace(at, token.size(), origin);
  }
  return path;
}

void add_folders(std::vector<std::string>& folders, std::string_view list, const char* separators,
                 const std::string& origin) {
  for (std::size_t at = 0; !list.empty() && at <= list.size();) {
    const std::size_t end = std::min(list.find_first_of(separators, at), list.size());
    folders.push_back(end == at ? "." : with_origin(std::string{list.substr(at, end - at)}, origin));
    at = end + 1;
  }
}

// Each distribution builds its own into the loader.
std::vector<std::string> system_folders() {
  void* libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
  Dl_serinfo sizes{};
  if (libc == nullptr || dlinfo(libc, RTLD_DI_SERINFOSIZE, &sizes) != 0) return {};
  std::vector<Dl_serinfo> answer(sizes.dls_size / sizeof sizes + 1, sizes);
  if (dlinfo(libc, RTLD_DI_SERINFO, answer.data()) != 0) return {};
  std::vector<std::string> folders;
  const Dl_serpath* const paths = answer.front().dls_serpath;
  for (unsigned index = 0; index < sizes.dls_cnt; ++index) folders.emplace_back(paths[index].dls_name);
  return folders;
}

// For a program it is the folder of the file itself, and for a library that of the link to it.
std::string origin_of(const module_file& module) {
  std::error_code error;
  const std::filesystem::path path = module.elf().is_library()
                                         ? std::filesystem::absolute(module.path(), error)
                                         : std::filesystem::canonical(module.path(), error);
  return path.parent_path();
}

}  // namespace

library_search::library_search(const module_file* module, const library_search* parent) {
  std::vector<std::string_view> runpath;
  if (module != nullptr) {
    origin_ = origin_of(*module);
    runpath = module->elf().dynamic_texts(DT_RUNPATH);
    const auto rpath = module->elf().dynamic_texts(DT_RPATH);
    if (runpath.empty() && !rpath.empty()) add_folders(inherited_, rpath.back(), ":", origin_);
  }
  if (parent != nullptr)
    inherited_.insert(inherited_.end(), parent->inherited_.begin(), parent->inherited_.end());
  if (runpath.empty()) before_cache_ = inherited_;
  if (const char* variable = std::getenv("LD_LIBRARY_PATH"))
    add_folders(before_cache_, variable, ":;", origin_);
  if (!runpath.empty()) add_folders(before_cache_, runpath.back(), ":", origin_);
}

std::string library_search::path_of(const std::string& name) const {
  std::string found;
  const auto is_sound = [&](const std::string& path) {
    if (access(path.c_str(), F_OK) != 0) return false;
    const bool sound = module_or_null(path) != nullptr;
    if (sound || found.empty()) found = path;
    return sound;
  };
  const auto has_it = [&](const std::string& folder) { return is_sound(folder + "/" + name); };
  if (name.find('/') != std::string::npos) {
    is_sound(with_origin(name, origin_));
  } else if (std::ranges::none_of(before_cache_, has_it) &&
             std::ranges::none_of(cached_paths(name), is_sound)) {
    (void)std::ranges::any_of(system_folders(), has_it);
  }
  return found;
}

std::vector<std::string> library_search::names_from(const std::string& prefix) const {
  std::vector<std::string> names = cached_names(prefix);
  for (const auto& folders : {before_cache_, system_folders()}) {
    for (const std::string& folder : folders) {
      std::error_code error;
      for (const auto& each : std::filesystem::directory_iterator{folder, error}) {
        if (std::string name = each.path().filename(); name.starts_with(prefix))
          names.push_back(std::move(name));
      }
    }
  }
  return names;
}

}  // namespace compart::cli
