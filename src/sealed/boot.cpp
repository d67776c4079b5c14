#include "boot.hpp"

#include <sys/auxv.h>

#include <compart/os/elf_module.hpp>
#include <compart/runtime/helpers.hpp>
#include <filesystem>

namespace compart::detail::remote::sealed {
namespace {

struct boot_files {
  std::string loader, program;
};

const boot_files& files() {
  static const auto& found =
      *new boot_files{std::filesystem::absolute(os::module_containing(bytes_at(_r_debug.r_ldbase)).path()),
                      std::filesystem::absolute(helper_path("compart-sealed").c_str())};
  return found;
}

int protection_of(const Elf64_Phdr& segment) {
  return PROT_READ | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
         ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
}

// Returns its base.
word map_loader(address_space& memory, Elf64_Ehdr& header) {
  const std::string& path = files().loader;
  const auto require = [&](bool worked) {
    if (!worked)
      refuse(
          "{:?} cannot be mapped: {}. After a chroot, it has to be in the new root, with compart's helpers "
          "and the "
          "libraries that they load",
          path, last_error());
  };
  const auto mapped = [&](long result) {
    errno = static_cast<int>(-result);
    require(result > 0);
    return static_cast<word>(result);
  };
  const owned_descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  require(file.is_open() && pread(file.get(), &header, sizeof header, 0) == sizeof header);
  std::vector<Elf64_Phdr> segments(header.e_phnum);
  require(pread(file.get(), segments.data(), segments.size() * sizeof(Elf64_Phdr),
                static_cast<off_t>(header.e_phoff)) > 0);
  std::erase_if(segments, [](const Elf64_Phdr& each) { return each.p_type != PT_LOAD; });
  require(!segments.empty());

  const word base = mapped(memory.map(0, segments.back().p_vaddr + segments.back().p_memsz, os::read_write,
                                      os::private_pages, -1, 0));
  for (const Elf64_Phdr& each : segments) {
    const word skipped = each.p_vaddr % arch::page_size, end = base + each.p_vaddr + each.p_filesz;
    mapped(memory.map(base + each.p_vaddr - skipped, each.p_filesz + skipped, protection_of(each),
                      MAP_PRIVATE | MAP_FIXED, file.get(), static_cast<off_t>(each.p_offset - skipped)));
    if (each.p_memsz > each.p_filesz) std::memset(bytes_at(end), 0, round_up(end, arch::page_size) - end);
  }
  return base;
}

}  // namespace

void find_boot_files() { files(); }

word prepare_boot(address_space& memory, address_range stack) {
  open_sealing_key(memory.key);
  Elf64_Ehdr header{};
  const word base = map_loader(memory, header);

  word top = stack.end();
  const auto push = [&](const void* bytes, std::size_t size) {
    return address_of(std::memcpy(bytes_at(top = round_down(top - size, 16)), bytes, size));
  };
  const auto push_text = [&](const std::string& text) { return push(text.c_str(), text.size() + 1); };
  const wire::guest_order order{wire::version,         compart_sealed_ask,
                                compart_sealed_return, address_of(memory.at(0)),
                                memory.capacity(),     static_cast<word>(process().helper_mebibytes) << 20};
  std::byte random[16];
  if (getentropy(random, sizeof random) != 0) refuse("the kernel gives no random bytes: {}", last_error());

  // It gets no environment, which may hold secrets, and no vDSO, whose data has key 0.
  std::vector<word> words{3,
                          push_text(files().loader),
                          push_text(files().program),
                          push_text(std::to_string(push(&order, sizeof order))),
                          0,
                          0};
  const auto add = [&](word name, word value) { words.insert(words.end(), {name, value}); };
  add(AT_PHDR, base + header.e_phoff);
  add(AT_PHNUM, header.e_phnum);
  add(AT_ENTRY, base + header.e_entry);
  add(AT_RANDOM, push(random, sizeof random));
  add(AT_EXECFN, words[1]);
  add(AT_PLATFORM, push_text("x86_64"));
  add(AT_SECURE, 0);
  for (const word name : {word{AT_PAGESZ}, word{AT_CLKTCK}, word{AT_HWCAP2}, word{AT_MINSIGSTKSZ}}) {
    if (const word value = getauxval(name); value != 0) add(name, value);
  }
  add(AT_NULL, 0);
  push(words.data(), words.size() * sizeof(word));
  return address_of(new (bytes_at(top - sizeof(resume_frame))) resume_frame{{}, base + header.e_entry});
}

}  // namespace compart::detail::remote::sealed
