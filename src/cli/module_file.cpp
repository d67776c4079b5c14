#include "module_file.hpp"

#include <compart/runtime/sonames.hpp>

namespace compart::cli {
namespace {

// elf_file would only say what these are not.
std::string_view checked_as_elf(std::string_view bytes) {
  if (bytes.starts_with(ELFMAG)) return bytes;
  const std::string_view start = bytes.substr(0, 4'096);
  const auto has = [&](std::string_view text) { return start.find(text) != std::string_view::npos; };
  if (bytes.empty()) detail::refuse("it is empty");
  if (bytes.starts_with("!<arch>")) detail::refuse("it is a static library");
  if (has({"\0", 1})) detail::refuse("it is not an ELF file");
  if (has("GROUP (") || has("GROUP(") || has("INPUT (") || has("INPUT("))
    detail::refuse("it is a linker script");
  detail::refuse("it is a text file");
}

}  // namespace

mapped_file::mapped_file(const std::string& path) {
  // Opening a device may do something, and a pipe could keep the reader for ever.
  if (stat(path.c_str(), &status_) == 0 && !S_ISREG(status_.st_mode))
    detail::refuse("it is not a regular file");
  const detail::owned_descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  if (!file.is_open() || fstat(file.get(), &status_) != 0)
    detail::refuse("it cannot be read: {}", detail::last_error());
  const auto size = static_cast<std::size_t>(status_.st_size);
  if (size == 0) return;
  const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) detail::refuse("it cannot be read: {}", detail::last_error());
  bytes_ = {static_cast<const char*>(start), size};
}

mapped_file::~mapped_file() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

module_file::module_file(std::string path)
    : path_{std::move(path)},
      file_{path_},
      elf_{checked_as_elf(file_.bytes()), true},
      soname_{elf_.soname()} {
  if (soname_.empty()) soname_ = file_name();
}

bool module_file::answers_to(std::string_view soname) const {
  return soname_ == soname || detail::is_copy_in_wheel(soname_, soname);
}

module_pointer module_or_null(const std::string& path) try {
  return std::make_shared<const module_file>(path);
} catch (const std::runtime_error&) {
  return nullptr;
}

}  // namespace compart::cli
