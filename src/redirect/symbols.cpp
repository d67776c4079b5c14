// A function of the program itself is redirected by a jump over its first instructions.

#include <compart/live/elf_file.hpp>
#include <map>

#include "detour.hpp"
#include "safe_point.hpp"
#include "sites.hpp"

namespace compart::detail {
namespace {

constexpr int runnable = PROT_READ | PROT_EXEC;

// From the file, since the full symbol table is not loaded.
address_range find_function(const std::string& name) {
  const owned_descriptor file{open("/proc/self/exe", O_RDONLY | O_CLOEXEC)};
  const auto size = static_cast<std::size_t>(lseek(file.get(), 0, SEEK_END));
  void* bytes = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (bytes == MAP_FAILED) refuse("the program's file cannot be read: {}", last_error());
  const std::shared_ptr<void> mapped{bytes, [size](void* start) { munmap(start, size); }};

  std::map<word, std::size_t> found;
  elf_file{{static_cast<const char*>(bytes), size}, true}.for_each_function(
      [&](std::string_view each, const Elf64_Sym& symbol) {
        if (each == name) found[symbol.st_value] = symbol.st_size;
      });
  if (found.empty())
    refuse("the program has no function {:?} in its symbol tables. It may be stripped, inlined, or an import",
           name);
  if (found.size() > 1) refuse("the program has {} functions named {}", found.size(), name);
  const os::elf_module program = os::module_containing(bytes_at(getauxval(AT_PHDR)));
  return {program.base() + found.begin()->first, found.begin()->second};
}

// A page for code and one for the slot. Below the program, since its heap grows above it.
address_range map_near(word address) {
  constexpr std::size_t size = 2 * arch::page_size;
  for (word distance = size; distance < std::min<word>(detour_reach, address); distance += size) {
    void* wanted = bytes_at(round_down(address, size) - distance);
    void* got = mmap(wanted, size, os::read_write, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (got == wanted) return {address_of(got), size};
    if (got != MAP_FAILED) munmap(got, size);
  }
  refuse("there is no free address near it");
}

std::string why_not_executable() {
  return fmt::format(
      "code cannot be changed here ({}). MemoryDenyWriteExecute or a security policy may forbid it",
      last_error());
}

class symbol_site final : public redirect_site {
 public:
  explicit symbol_site(address_range function) : pages_{map_near(function.begin)} {
    try {
      plan_ = plan_detour(function, pages_.begin, address_of(slot()));
      std::ranges::copy(plan_.trampoline, pages_.data());
      if (!os::protect({pages_.begin, arch::page_size}, runnable)) refuse("{}", why_not_executable());
    } catch (const std::runtime_error&) {
      munmap(pages_.data(), pages_.size);
      throw;
    }
    first_bytes_.assign(plan_.displaced.data(), bytes_at(plan_.displaced.end()));
    *slot() = bytes_at(plan_.original);
  }

  void* original() override { return bytes_at(plan_.original); }
  void aim(void* entry) override { __atomic_store_n(slot(), entry, __ATOMIC_RELEASE); }

  bool set_open(bool is_open, os::line& problem) override try {
    if (is_open != is_open_) write_code(is_open ? plan_.jump : first_bytes_);
    is_open_ = is_open;
    return true;
  } catch (const std::runtime_error& error) {
    problem.add("{}", error.what());
    return false;
  }

 private:
  [[nodiscard]] void** slot() const { return reinterpret_cast<void**>(pages_.begin + arch::page_size); }

  void write_code(const std::vector<std::byte>& bytes) const {
    const address_range place = plan_.displaced;
    const word first_page = round_down(place.begin, arch::page_size);
    const address_range pages{first_page, round_up(place.end(), arch::page_size) - first_page};
    int error = 0;
    {
      const all_threads_stopped stopped{{place.begin + 1, place.size - 1}};
      // Still executable, since this thread may be running on these pages.
      if (os::protect(pages, runnable | PROT_WRITE)) {
        std::ranges::copy(bytes, place.data());
        os::must_protect(pages, runnable);
      } else {
        error = errno;
      }
    }
    errno = error;
    if (error != 0) refuse("{}", why_not_executable());
  }

  address_range pages_;
  detour plan_;
  std::vector<std::byte> first_bytes_;
  bool is_open_ = false;
};

}  // namespace

std::unique_ptr<redirect_site> make_symbol_site(const std::string& name) {
  static auto& names = *new std::map<word, std::string>;
  const address_range function = find_function(name);
  if (names.contains(function.begin))
    refuse("{} is another name for {}, which has been patched. Use that name", name, names[function.begin]);
  try {
    auto made = std::make_unique<symbol_site>(function);
    names[function.begin] = name;
    return made;
  } catch (const std::runtime_error& error) {
    refuse("{} cannot be redirected: {}", name, error.what());
  }
}

}  // namespace compart::detail
