// A function of the program itself is redirected by a jump over its first instructions.

#include <compart/live/elf_file.hpp>
#include <map>

#include "claims.hpp"
#include "code_writing.hpp"
#include "detour.hpp"
#include "edit_list.hpp"
#include "sites.hpp"

namespace compart::detail {
namespace {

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
  return {os::program_module().base() + found.begin()->first, found.begin()->second};
}

// A page for code and one for the slot.
address_range map_near_program() {
  constexpr std::size_t size = 2 * arch::page_size;
  while (const word place = find_room_near(os::program_module().extent(), size)) {
    const address_range pages = os::map_pages(place, size, os::read_write, os::private_pages);
    if (pages.size != 0) return pages;
    if (errno != EEXIST) break;
  }
  refuse("there is no free address near it");
}

class symbol_site final : public redirect_site {
 public:
  explicit symbol_site(address_range function) : pages_{map_near_program()} {
    try {
      const std::string bytes = code_claims::first_bytes_of(function);
      plan_ = plan_detour(function.begin, bytes, pages_.begin, address_of(slot()));
      first_bytes_ = bytes.substr(plan_.displaced.begin - function.begin, plan_.displaced.size);
      std::memcpy(pages_.data(), plan_.trampoline.data(), plan_.trampoline.size());
      if (!os::protect({pages_.begin, arch::page_size}, runnable)) refuse("{}", why_not_executable(errno));
    } catch (const std::runtime_error&) {
      munmap(pages_.data(), pages_.size);
      throw;
    }
    *slot() = bytes_at(plan_.original);
  }

  void* original() override { return bytes_at(plan_.original); }
  void aim(void* entry) override { __atomic_store_n(slot(), entry, __ATOMIC_RELEASE); }

  bool can_open(os::line& problem) override {
    const std::string holder = code_claims::holder_of(plan_.displaced, this);
    if (!holder.empty()) problem.add("{} has changed it. Revert that first", holder);
    return holder.empty();
  }

  bool set_open(bool is_open, os::line& problem) override try {
    if (is_open == code_claims::by_owner().contains(this)) return true;
    if (!can_open(problem)) return false;
    const address_range place = plan_.displaced;
    edit_list list;
    list.add(place.begin, is_open ? first_bytes_ : plan_.jump, is_open ? plan_.jump : first_bytes_,
             {place.begin + 1, place.size - 1});
    edit_list::checked(stop_and_write_edits<listed_threads>(list.order()), os::program_module().base());
    code_claims::by_owner().erase(this);
    if (is_open)
      code_claims::by_owner().emplace(
          this, code_claims{"a COMPART_PATCH_SYMBOL", {place}, {{place.begin, first_bytes_}}});
    return true;
  } catch (const std::runtime_error& error) {
    problem.add("{}", error.what());
    return false;
  }

 private:
  [[nodiscard]] void** slot() const { return reinterpret_cast<void**>(pages_.begin + arch::page_size); }

  address_range pages_;
  detour plan_;
  std::string first_bytes_;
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
