#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

#include <compart/os/elf_module.hpp>
#include <compart/os/file_notes.hpp>
#include <compart/os/message.hpp>
#include <compart/os/namesakes.hpp>
#include <compart/runtime/layout.hpp>

// Where the programs and plug-ins are that compart starts on demand. Each layout has a subfolder of
// its own, so that an installation leaves those of earlier releases for the programs built with them.

#pragma GCC visibility push(hidden)
namespace compart::detail {

using path_text = os::text<4096>;

inline constexpr unsigned own_layout = COMPART_DETAIL_LAYOUT_VERSION;

inline constexpr char usual_helper_folder[] = "/usr/local/libexec/compart";

inline constexpr char missing_helper_advice[] =
    "Install compart's programs (COMPART_PROGRAMS), in the new root too if the program has changed that, or "
    "set "
    "COMPART_HELPER_DIR. After an upgrade of compart, rebuild the program or keep the old helpers";

// Of a path or a descriptor. Zero if the file was not built with compart, or cannot be read.
[[gnu::cold]] inline unsigned layout_of(auto file) { return os::note_type_in(file, "compart"); }

// `folder` may also hold the files themselves: those of layout 1, or a copy of one subfolder. The file need
// not exist.
[[gnu::cold]] inline path_text helper_in(const char* folder, unsigned layout, const char* file) {
  path_text nested, direct;
  nested.add("{}/layout-{}", folder, layout);
  const bool has_subfolder = access(nested.c_str(), F_OK) == 0;
  nested.add("/{}", file);
  if (has_subfolder) return nested;
  direct.add("{}/{}", folder, file);
  const unsigned found = layout_of(direct.c_str());
  return found == 0 || found == layout ? direct : nested;
}

// A helper looks beside itself. Once it is installed, anyone might make the folder that it was built in.
[[gnu::cold]] inline path_text nearest_helper_folder() {
  path_text folder;
#ifdef COMPART_DETAIL_IS_HELPER
  const std::string_view own = os::module_containing(&own_layout).path();
  folder.add("{}", own.starts_with('/') ? own.substr(0, own.rfind('/')) : usual_helper_folder);
#elif defined(COMPART_DETAIL_HELPER_DIR)
  folder.add("{}", COMPART_DETAIL_HELPER_DIR);
#else
  folder.add("{}", usual_helper_folder);
#endif
  return folder;
}

[[gnu::cold]] inline path_text helper_path(const char* file) {
  if (const char* set = secure_getenv("COMPART_HELPER_DIR"); set != nullptr && *set != '\0')
    return helper_in(set, own_layout, file);
  const path_text nearest = nearest_helper_folder();
  for (const char* folder : {nearest.c_str(), usual_helper_folder, "/usr/libexec/compart"}) {
    if (const path_text path = helper_in(folder, own_layout, file); layout_of(path.c_str()) == own_layout)
      return path;
  }
  return helper_in(nearest.c_str(), own_layout, file);
}

// Null on failure, with the reason in `problem`.
[[gnu::cold]] inline void* plug_in_function(const char* file, const char* function, os::line& problem) {
  const path_text path = helper_path(file);
  // Its constructor would end the process.
  if (const unsigned layout = layout_of(path.c_str()); layout != 0 && layout != own_layout) {
    problem.add("{:?} is for layout {}, and this program has layout {}. {}", path.c_str(), layout, own_layout,
                missing_helper_advice);
    return nullptr;
  }
  void* plug_in = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  void* found = plug_in != nullptr ? dlsym(plug_in, function) : nullptr;
  if (found == nullptr) {
    problem.add("{}. {}", dlerror(),
                access(path.c_str(), R_OK) == 0 ? "It needs its own libraries, and room under RLIMIT_AS"
                                                : missing_helper_advice);
    return nullptr;
  }
  os::avoid_namesakes_in_program(os::module_containing(found));
  return found;
}

}  // namespace compart::detail
#pragma GCC visibility pop
