#pragma once

#include <filesystem>
#include <map>
#include <set>

#include <compart/backend/remote.hpp>
#include <compart/live/elf_file.hpp>

// A folder of variants travels and is signed as one string: each file's name, a zero, its size in digits, a
// zero and its bytes, in the order of the names. docs/hardening.md describes the folder.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constexpr std::string_view variant_manifest = "variants.json", runtime_prefix = "runtime-";

// libz.so or libz.so.1.3, but nothing that an editor or a signer leaves beside them.
inline bool is_shared_object_name(std::string_view file) {
  return !file.starts_with('.') && file.substr(0, file.find_last_not_of(".0123456789") + 1).ends_with(".so");
}

// Those that belong to it. Throws std::runtime_error.
inline std::set<std::string> files_of_variants(const std::string& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator each{folder, error}, end; !error && each != end;
       each.increment(error)) {
    const std::string name = each->path().filename();
    if (is_shared_object_name(name) || name == variant_manifest || name.starts_with(runtime_prefix))
      names.insert(name);
  }
  if (error) refuse("cannot read the folder {:?}: {}", folder, error.message());
  return names;
}

inline std::string pack_variants(const std::string& folder, std::size_t limit) {
  std::string packed;
  for (const std::string& name : files_of_variants(folder)) {
    const std::string content = read_file(std::filesystem::path{folder} / name, limit);
    packed.append(name + '\0').append(std::to_string(content.size()) + '\0').append(content);
    if (packed.size() > limit) refuse("{:?} is larger than the limit of {} KiB", folder, limit >> 10);
  }
  return packed;
}

inline std::map<std::string, std::string_view> unpack_variants(std::string_view packed) {
  const auto take = [&](std::size_t size, std::size_t skipped) {
    if (size > packed.size()) refuse("it is not a folder of variants");
    const std::string_view taken = packed.substr(0, size);
    packed.remove_prefix(size + skipped);
    return taken;
  };
  std::map<std::string, std::string_view> files;
  while (!packed.empty()) {
    const std::string name{take(packed.find('\0'), 1)}, size{take(packed.find('\0'), 1)};
    files[name] = take(std::strtoull(size.c_str(), nullptr, 10), 0);
  }
  return files;
}

// It points into the packed folder.
struct variant {
  variant(const std::string& file, const std::map<std::string, std::string_view>& folder) try
      : name{file.ends_with(".so") ? file.substr(0, file.size() - 3) : file}, code{folder.at(file)} {
    const elf_file object{code};
    soname = object.soname();
    std::string sanitizer;
    object.for_each_symbol([&](std::string_view symbol_name, const Elf64_Sym& symbol) {
      if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) != STB_LOCAL)
        exports.insert(symbol_name);
      // The others' runtimes have UBSan's too.
      if (symbol_name.starts_with("__ubsan_handle_") && sanitizer.empty()) sanitizer = "undefined";
      if (symbol_name == "__asan_init") sanitizer = "address";
      if (symbol_name == "__msan_init") sanitizer = "memory";
      if (symbol_name == "__tsan_init") refuse("it has ThreadSanitizer, which helpers do not run");
    });
    if (sanitizer.empty()) return;
    const auto found = folder.find(std::string{runtime_prefix} + sanitizer);
    if (found == folder.end() || !found->second.starts_with(ELFMAG)) {
      refuse(
          "it needs a sanitizer's runtime, and the folder has no program {}{}. compart variants builds one",
          runtime_prefix, sanitizer);
    }
    runtime = found->second;
  } catch (const std::runtime_error& error) {
    refuse("variant {:?}: {}", file, error.what());
  }

  [[nodiscard]] variant_order order() const {
    return {
        name.c_str(), {address_of(code.data()), code.size()}, {address_of(runtime.data()), runtime.size()}};
  }

  std::string name, soname;
  std::string_view code, runtime;
  std::set<std::string_view> exports;
};

// The first leads.
inline std::vector<variant> variants_in(std::string_view packed) {
  const auto folder = unpack_variants(packed);
  std::vector<variant> found;
  for (const auto& [file, content] : folder) {
    if (is_shared_object_name(file)) found.emplace_back(file, folder);
  }
  if (found.empty() || found.size() > most_variants)
    refuse("it has {} shared objects, and a folder of variants has 1 to {}", found.size(), most_variants);
  return found;
}

}  // namespace compart::detail
#pragma GCC visibility pop
