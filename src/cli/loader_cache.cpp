#include "loader_cache.hpp"

#include "module_file.hpp"

namespace compart::cli {
namespace {

struct cache_header {
  char magic[20];
  std::uint32_t count, unused[6];
};

struct cache_entry {
  std::uint32_t flags, name, path, unused;  // the offsets count from the header
  std::uint64_t capabilities;
};

// Before glibc 2.32 a table in an older format came first.
std::string_view cache_bytes() try {
  static const mapped_file file{"/etc/ld.so.cache"};
  const std::size_t start = file.bytes().find("glibc-ld.so.cache1.1");
  return start != std::string_view::npos ? file.bytes().substr(start) : "";
} catch (const std::runtime_error&) {
  return {};
}

// Builds for newer CPUs are left out: they export what the plain one does.
template <class Visit>
void for_each_cached(std::string_view prefix, Visit visit) {
  const std::string_view bytes = cache_bytes();
  const char* const start = bytes.data();
  const std::size_t size = bytes.size(), prefix_size = prefix.size();
  const auto text = [&](std::size_t at) { return std::string{start + at, strnlen(start + at, size - at)}; };
  cache_header header{};
  if (size < sizeof header) return;
  std::memcpy(&header, start, sizeof header);
  const std::size_t count = std::min<std::size_t>(header.count, (size - sizeof header) / sizeof(cache_entry));
  for (std::size_t index = 0; index < count; ++index) {
    cache_entry entry{};
    std::memcpy(&entry, start + sizeof header + index * sizeof entry, sizeof entry);
    if (entry.capabilities == 0 && entry.path < size && entry.name + prefix_size < size &&
        std::memcmp(start + entry.name, prefix.data(), prefix_size) == 0)
      visit(text(entry.name), text(entry.path));
  }
}

}  // namespace

std::vector<std::string> cached_paths(std::string_view name) {
  std::vector<std::string> paths;
  for_each_cached(name, [&](const std::string& found, const std::string& path) {
    if (found == name) paths.push_back(path);
  });
  return paths;
}

std::vector<std::string> cached_names(std::string_view prefix) {
  std::vector<std::string> names;
  for_each_cached(prefix, [&](const std::string& name, const std::string&) { names.push_back(name); });
  return names;
}

}  // namespace compart::cli
