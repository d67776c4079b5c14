#include <dwarf.h>

#include "../decoding.hpp"
#include "encoding.hpp"
#include "registers.hpp"

namespace compart::diff {
namespace {

// A function that it ends in gets the same arguments.
std::optional<std::size_t> stack_arguments_of(const studied_build& in, const item& function, item_set& seen) {
  std::optional<std::size_t> size =
      seen.insert(&function).second ? size_of_stack_arguments(in.file, function) : 0;
  for (const instruction& each : function.code) {
    const item* callee = each.goes != instruction::flow::call ? in.callee_of(function, each) : nullptr;
    if (!size || callee == nullptr || seen.contains(callee)) continue;
    const std::optional<std::size_t> more = stack_arguments_of(in, *callee, seen);
    size = more ? std::max(size, more) : more;
  }
  return size;
}

}  // namespace

framed_code register_keeper(const studied_build& in, const item& function, register_set kept) {
  item_set seen;
  const std::optional<std::size_t> arguments = stack_arguments_of(in, function, seen);
  if (!arguments || (kept & registers::widest_vectors) != 0) {
    refuse(
        "the old callers of {} expect it to keep registers that it now changes, and {}. Name those callers "
        "with --only too",
        function.name(), arguments ? "they use AVX-512" : "it has variable or large arguments");
  }
  const bool is_wide = (kept & registers::wide_vectors) != 0;
  std::vector<std::pair<ZydisRegister, std::size_t>> saved;
  for (ZyanU8 number = 0; number < 16; ++number) {
    if ((kept & registers::vector(number)) != 0)
      saved.emplace_back(ZydisRegisterEncode(is_wide ? ZYDIS_REGCLASS_YMM : ZYDIS_REGCLASS_XMM, number),
                         is_wide ? 32 : 16);
    if ((kept & registers::general(number)) != 0)
      saved.emplace_back(ZydisRegisterEncode(ZYDIS_REGCLASS_GPR64, number), sizeof(word));
  }
  assembler out;
  std::size_t frame_size = *arguments;
  const auto move_all = [&](bool is_saving) {
    std::size_t offset = *arguments;
    for (const auto& [name, size] : saved) {
      const ZydisMnemonic move = size == sizeof(word) ? ZYDIS_MNEMONIC_MOV
                                 : is_wide            ? ZYDIS_MNEMONIC_VMOVUPS
                                                      : ZYDIS_MNEMONIC_MOVUPS;
      const ZydisEncoderOperand value = in_register(name),
                                place = in_memory(ZYDIS_REGISTER_RSP, offset, size);
      is_saving ? put(out, move, {place, value}) : put(out, move, {value, place});
      offset += size;
    }
  };
  for (const auto& [name, size] : saved) frame_size += size;

  out.put({0x55, 0x48, 0x89, 0xE5, 0x48, 0x81, 0xEC});  // push %rbp; mov %rsp,%rbp; sub $frame_size,%rsp
  out.put_number(static_cast<std::int32_t>(frame_size));
  out.put({0x48, 0x83, 0xE4, 0xF0});  // and $-16,%rsp
  move_all(true);
  for (std::size_t offset = 0; offset < *arguments; offset += sizeof(word)) {
    put(out, ZYDIS_MNEMONIC_PUSH, {in_memory(ZYDIS_REGISTER_RBP, 2 * sizeof(word) + offset, sizeof(word))});
    put(out, ZYDIS_MNEMONIC_POP, {in_memory(ZYDIS_REGISTER_RSP, offset, sizeof(word))});
  }
  out.put_relative({0xE8}, function.range.begin, true);
  move_all(false);
  out.put({0xC9, 0xC3});  // leave; ret

  constexpr unsigned rbp = 6, rsp = 7;
  assembler rules;
  rules.put({DW_CFA_advance_loc | 1, DW_CFA_def_cfa_offset, 16, DW_CFA_offset | rbp, 2,
             DW_CFA_advance_loc | 3, DW_CFA_def_cfa_register, rbp, DW_CFA_advance_loc4});
  rules.put_number(static_cast<std::uint32_t>(out.code.size() - 5));
  rules.put({DW_CFA_def_cfa, rsp, 8, DW_CFA_restore | rbp});
  return {std::move(out), std::move(rules.code)};
}

}  // namespace compart::diff
