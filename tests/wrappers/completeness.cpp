// Compares each wrapper with the installed header.

#include <dlfcn.h>

#include <compart/zlib.hpp>
#include <compart/zstd.hpp>
#include <set>

#include "support/test.hpp"

namespace {

// Every name in the preprocessed text that the library exports as a function.
std::set<std::string> declared_functions(const std::string& soname, std::vector<std::string> command) {
  command.insert(command.begin(), {C_COMPILER, "-E", "-P", "-x", "c", "-w"});
  const ending preprocessed = run(command);
  REQUIRE(preprocessed.exit_code == 0);
  void* library = dlopen(soname.c_str(), RTLD_NOW);
  std::set<std::string> names;
  std::string name;
  for (const char character : preprocessed.output) {
    if (std::isalnum(static_cast<unsigned char>(character)) != 0 || character == '_') {
      name += character;
      continue;
    }
    Dl_info found{};
    if (!name.empty() && dladdr(dlsym(library, name.c_str()), &found) != 0 &&
        std::string_view{found.dli_fname}.ends_with(soname)) {
      names.insert(name);
    }
    name.clear();
  }
  return names;
}

std::string unwrapped_among(const std::set<std::string>& names) {
  std::string missing;
  for (const std::string& name : names) {
    const auto is_it = [&](const auto& wrapped) { return name == wrapped.name; };
    if (std::ranges::none_of(compart::detail::functions_of_module(), is_it)) missing += name + " ";
  }
  return missing;
}

}  // namespace

TEST_CASE("every function of zlib.h is wrapped", "[once]") {
  const auto names = declared_functions("libz.so.1", {"-D_LARGEFILE64_SOURCE", ZLIB_INCLUDE_DIR "/zlib.h"});
  CHECK(names.size() >= 85);
  CHECK(unwrapped_among(names).empty());
}

TEST_CASE("every function of zstd_errors.h and of the stable part of zstd.h is wrapped", "[once]") {
  const auto names =
      declared_functions("libzstd.so.1", {ZSTD_INCLUDE_DIR "/zstd.h", ZSTD_INCLUDE_DIR "/zstd_errors.h"});
  CHECK(names.size() >= 68);
  CHECK(unwrapped_among(names).empty());
}

TEST_CASE("the comparison notices a function that is not wrapped", "[once]") {
  const auto names = declared_functions("libzstd.so.1", {ZSTD_INCLUDE_DIR "/zdict.h"});
  CHECK(names.size() >= 6);
  // It takes a struct by value.
  CHECK(unwrapped_among(names) == "ZDICT_finalizeDictionary ");
}

TEST_CASE("of zstd's experimental functions, only the listed ones are not wrapped", "[once]") {
  const auto names =
      declared_functions("libzstd.so.1", {"-DZSTD_STATIC_LINKING_ONLY", "-DZDICT_STATIC_LINKING_ONLY",
                                          ZSTD_INCLUDE_DIR "/zstd.h", ZSTD_INCLUDE_DIR "/zdict.h"});
  std::set<std::string> rest = names;
  std::ifstream list{SOURCE_DIR "/tests/wrappers/zstd_undescribed.txt"};
  for (std::string name; std::getline(list, name);) {
    if (rest.erase(name) != 0) CHECK(unwrapped_among({name}) == name + " ");
  }
  CHECK(rest.size() >= 120);
  CHECK(unwrapped_among(rest).empty());
}

TEST_CASE("every function of png.h is wrapped", "[once]") {
  const auto names = declared_functions("libpng16.so.16", {"-include", "png.h", "/dev/null"});
  CHECK(names.size() >= 245);
  CHECK(unwrapped_among(names).empty());
}

TEST_CASE("every function of expat.h is wrapped", "[once]") {
  const auto names = declared_functions("libexpat.so.1", {"-DXML_DTD", "-include", "expat.h", "/dev/null"});
  CHECK(names.size() >= 65);
  CHECK(unwrapped_among(names).empty());
}

TEST_CASE("every function of zip.h and unzip.h is wrapped, but for minizip's own helpers", "[once]") {
  const auto names = declared_functions(
      "libminizip.so.1", {"-include", "minizip/zip.h", "-include", "minizip/unzip.h", "/dev/null"});
  CHECK(names.size() >= 55);
  CHECK(unwrapped_among(names) == "call_zopen64 call_zseek64 call_ztell64 ");
  // No header of minizip 1.1 declares it.
  CHECK(unwrapped_among({"zipOpen3"}).empty());
}

TEST_CASE("every function of stb_image.h is wrapped", "[once]") {
  const auto names = declared_functions("libstb.so.0", {"-include", "stb/stb_image.h", "/dev/null"});
  CHECK(names.size() >= 40);
  CHECK(unwrapped_among(names).empty());
}
