#include "llvm.hpp"

#include <dlfcn.h>

#include <compart/live/refusal.hpp>
#include <sstream>

#include "cli/subprocess.hpp"

namespace compart::cli {
namespace {

// The loader tells, which also works for a clang that is a script or a cache.
std::string llvm_library_of(const std::string& clang) {
  constexpr std::string_view loaded = "calling init: ";
  std::istringstream lines{
      run_to_end({"env", "LD_DEBUG=libs", clang, "--version"}, own_environment()).output};
  for (std::string line; std::getline(lines, line);) {
    if (line.find(loaded) != std::string::npos && line.substr(line.rfind('/') + 1).starts_with("libLLVM"))
      return line.substr(line.find(loaded) + loaded.size());
  }
  detail::refuse(
      "{:?} does not load libLLVM, which is needed to share out its checks. Name the clang of a distribution "
      "or of conda-forge with --clang, or use --by combination",
      clang);
}

// In a namespace of its own, since it may need a newer C++ library than this program has loaded.
void* load_apart(const std::string& path) {
  void* library = dlmopen(LM_ID_NEWLM, path.c_str(), RTLD_LAZY);
  if (library == nullptr) detail::refuse("cannot load LLVM: {}", dlerror());
  return library;
}

}  // namespace

llvm::llvm(const std::string& clang) : path_{llvm_library_of(clang)}, library_{load_apart(path_)} {}

llvm::symbol llvm::find(const char* name) const {
  void* address = dlsym(library_, name);
  if (address == nullptr) detail::refuse("{:?} lacks {}. Use clang 16 or later", path_, name);
  return {address};
}

}  // namespace compart::cli
