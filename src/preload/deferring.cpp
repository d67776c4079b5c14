// Usage: compart-deferring FILE
// A step of the build. It takes the relocations of the sections named .deferred.* from the loader, and lists
// them for <compart/os/deferred_relocations.hpp>.

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <compart/os/deferred_relocations.hpp>
#include <stdexcept>
#include <vector>

namespace {

using compart::detail::word;
using compart::detail::os::deferred_area;

class linked_file {
 public:
  explicit linked_file(const char* path) {
    const int file = open(path, O_RDWR | O_CLOEXEC);
    struct stat status {};
    fstat(file, &status);
    void* mapped =
        mmap(nullptr, static_cast<std::size_t>(status.st_size), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED) throw std::runtime_error{"it cannot be opened"};
    bytes_ = static_cast<char*>(mapped);
    const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(bytes_);
    sections = {reinterpret_cast<const Elf64_Shdr*>(bytes_ + header.e_shoff), header.e_shnum};
    names_ = bytes_ + sections[header.e_shstrndx].sh_offset;
  }

  [[nodiscard]] std::string_view name_of(const Elf64_Shdr& section) const { return names_ + section.sh_name; }

  [[nodiscard]] const Elf64_Shdr& section_named(std::string_view name) const {
    const auto found =
        std::ranges::find(sections, name, [&](const Elf64_Shdr& each) { return name_of(each); });
    if (found == sections.end()) throw std::runtime_error{fmt::format("it has no {}", name)};
    return *found;
  }

  template <class T>
  [[nodiscard]] std::span<T> content_of(const Elf64_Shdr& section) const {
    return {reinterpret_cast<T*>(bytes_ + section.sh_offset), section.sh_size / sizeof(T)};
  }

  std::span<const Elf64_Shdr> sections;

 private:
  char* bytes_;
  const char* names_;
};

bool holds(const Elf64_Shdr& section, word address) { return address - section.sh_addr < section.sh_size; }

// Binding a library relocates its own area alone.
void check_apart(const linked_file& file, const std::vector<Elf64_Shdr>& areas,
                 std::span<const word> relocations) {
  const auto area_of = [&](word address) {
    return std::ranges::find_if(areas, [&](const Elf64_Shdr& each) { return holds(each, address); });
  };
  compart::detail::os::for_each_packed_relocation(relocations, [&](word place) {
    const auto own = area_of(place);
    if (own == areas.end()) return;
    const auto other = area_of(file.content_of<word>(*own)[(place - own->sh_addr) / sizeof(word)]);
    if (other != own && other != areas.end())
      throw std::runtime_error{fmt::format("{} refers to {}", file.name_of(*own), file.name_of(*other))};
  });
}

void defer(const linked_file& file) {
  std::vector<Elf64_Shdr> areas;
  std::ranges::copy_if(file.sections, std::back_inserter(areas),
                       [&](const Elf64_Shdr& each) { return file.name_of(each).starts_with(".deferred."); });
  const std::span listed = file.content_of<deferred_area>(file.section_named(".deferred_areas"));
  if (areas.size() > listed.size()) throw std::runtime_error{"it has too many areas"};

  const Elf64_Shdr& table = file.section_named(".relr.dyn");
  std::span loaders = file.content_of<word>(table);
  check_apart(file, areas, loaders);
  for (std::size_t index = 0; index < areas.size(); ++index) {
    const Elf64_Shdr& area = areas[index];
    // The linker script puts a gap round each area, so that no bitmap reaches into it or out of it.
    const auto first =
        std::ranges::find_if(loaders, [&](word each) { return each % 2 == 0 && holds(area, each); });
    const auto end =
        std::find_if(first, loaders.end(), [&](word each) { return each % 2 == 0 && !holds(area, each); });
    std::rotate(first, end, loaders.end());
    loaders = loaders.first(loaders.size() - static_cast<std::size_t>(end - first));
    listed[index] = {static_cast<std::uint32_t>(area.sh_addr),
                     static_cast<std::uint32_t>(area.sh_addr + area.sh_size),
                     static_cast<std::uint32_t>(table.sh_addr + loaders.size_bytes()),
                     static_cast<std::uint32_t>(end - first)};
  }
  for (Elf64_Dyn& each : file.content_of<Elf64_Dyn>(file.section_named(".dynamic"))) {
    if (constexpr Elf64_Sxword size_of_packed_table = 35; each.d_tag == size_of_packed_table)
      each.d_un.d_val = loaders.size_bytes();
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  defer(linked_file{argv[1]});
} catch (const std::exception& error) {
  fmt::print(stderr, "The relocations of {} cannot be deferred: {}.\n", argv[1], error.what());
  return 1;
}
