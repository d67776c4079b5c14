// An ELF file that is not loaded: a patch, an upgrade, a preload library, or a program for compart run.

#include <compart/live/elf_file.hpp>
#include <compart/live/patch_file.hpp>

#include "fuzzer.hpp"
#include "preload/obstacles.hpp"

using namespace compart::detail;

namespace {

bool is_printable(std::string_view text) {
  return std::ranges::all_of(text, [](char each) { return each >= ' ' && each <= '~'; });
}

void read_symbols(std::string_view input) {
  const elf_file file{input, true};
  require(file.soname().size() <= NAME_MAX, "a soname is a file's name");
  std::size_t count = 0;
  file.for_each_symbol([&](std::string_view name, const Elf64_Sym&) {
    require(name.begin() >= input.begin() && name.end() <= input.end(), "a symbol's name lies in the file");
    require(++count <= 2 * input.size() / sizeof(Elf64_Sym), "no symbol is in more than two tables");
  });
}

bool lies_in(std::string_view text, std::string_view input) {
  return text.empty() || (text.begin() >= input.begin() && text.end() <= input.end());
}

void read_exports(std::string_view input) {
  const elf_file file{input, true};
  require(!file.is_library() || accepts([&] { elf_file{input}; }), "a library is a shared object");
  for (const Elf64_Sxword tag : {DT_NEEDED, DT_RPATH, DT_RUNPATH}) {
    for (const std::string_view each : file.dynamic_texts(tag))
      require(lies_in(each, input) && each.size() <= PATH_MAX, "a dynamic entry's text lies in the file");
  }
  std::size_t count = 0;
  file.for_each_exported_function([&](std::string_view name, const Elf64_Sym&) {
    require(lies_in(name, input), "an export's name lies in the file");
    require(++count <= input.size() / sizeof(Elf64_Sym), "each export lies in the file");
  });
}

void read_data(std::string_view input) {
  const elf_file file{input, true};
  std::size_t count = 0;
  file.for_each_relocation([&](const Elf64_Rela& relocation, std::string_view name, const Elf64_Sym&) {
    require(lies_in(name, input), "an import's name lies in the file");
    require(lies_in(file.loaded_from(relocation.r_offset), input), "what is loaded lies in the file");
    require(++count <= 2 * input.size() / sizeof(Elf64_Rela), "no relocation is in more than two tables");
  });
  require(lies_in(file.loaded_from(file.section_named(".rodata").sh_addr), input),
          "a section lies in the file");
}

void read_patch(std::string_view input) {
  const patch_manifest manifest{elf_file{input}};
  require(is_printable(manifest.library + manifest.versions + manifest.build_ids), "its text is printable");
  require(manifest.versions.size() + manifest.build_ids.size() <= input.size(),
          "a manifest is no larger than the file");
  for (const patch_manifest::function& each : manifest.functions) {
    require(is_printable(each.name + each.signature), "a function's text is printable");
    require(std::ranges::count(manifest.functions, each.name, &patch_manifest::function::name) == 1,
            "no function comes twice");
  }
}

// These parsers read a path, and refuse nothing.
void read_program(std::string_view input) {
  static const owned_descriptor file = memory_file("program", 0);
  static const std::string path = fmt::format("/proc/self/fd/{}", file.get());
  require(
      ftruncate(file.get(), 0) == 0 && pwrite(file.get(), input.data(), input.size(), 0) == std::ssize(input),
      "the input can be written");
  // A script would lead to any file of the machine.
  if (input.starts_with("#!")) return;
  require(inspect_program(path.c_str()).layout == layout_of(path.c_str()), "a program has one layout");
}

}  // namespace

void fuzz(std::string_view input) {
  accepts([&] { read_symbols(input); });
  accepts([&] { read_exports(input); });
  accepts([&] { read_data(input); });
  accepts([&] { read_patch(input); });
  read_program(input);
}
