#include "../entries.hpp"

#include <dwarf.h>

#include <compart/describe/call_counts.hpp>

#include "../decoding.hpp"
#include "registers.hpp"

namespace compart::diff {
namespace {

using detail::code_view;
using detail::decoded_instruction;
using detail::jump_size;

// With the padding after it.
code_view room_of(const build& in, const item& function) {
  const code_view rest{function.range.begin, in.file.bytes({function.range.begin, function.range.size + 32})};
  word end = function.range.end();
  try {
    while (end < rest.end() && in.item_at(end) == nullptr && decoded_instruction{rest, end}.is_padding())
      end = decoded_instruction{rest, end}.end();
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): that is not padding
  }
  return {rest.begin, rest.bytes.substr(0, end - rest.begin)};
}

bool is_entered_at(const item& function, address_range inside) {
  const auto enters = [&](const item* user) {
    return std::ranges::any_of(user->references,
                               [&](const reference& each) { return inside.contains(each.target); });
  };
  return enters(&function) || std::ranges::any_of(function.users, enters);
}

ZydisEncoderOperand in_register(ZydisRegister name) {
  ZydisEncoderOperand made{};
  made.type = ZYDIS_OPERAND_TYPE_REGISTER;
  made.reg.value = name;
  return made;
}

ZydisEncoderOperand in_memory(ZydisRegister base, std::size_t offset, std::size_t size) {
  ZydisEncoderOperand made{};
  made.type = ZYDIS_OPERAND_TYPE_MEMORY;
  made.mem = {base, ZYDIS_REGISTER_NONE, 0, static_cast<ZyanI64>(offset), static_cast<ZyanU16>(size)};
  return made;
}

void put(assembler& out, ZydisMnemonic operation, std::initializer_list<ZydisEncoderOperand> operands) {
  ZydisEncoderRequest request{};
  request.machine_mode = ZYDIS_MACHINE_MODE_LONG_64;
  request.mnemonic = operation;
  request.operand_count = static_cast<ZyanU8>(operands.size());
  std::ranges::copy(operands, request.operands);
  char bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
  ZyanUSize size = sizeof bytes;
  if (!ZYAN_SUCCESS(ZydisEncoderEncodeInstruction(&request, bytes, &size)))
    refuse("Zydis cannot encode {}", ZydisMnemonicGetString(operation));
  out.code.append(bytes, size);
}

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

entry_site plan_entry(const build& in, const item& function) {
  const code_view code = room_of(in, function);
  entry_site site{detail::past_landing_pad(code), {}, {}, {}};
  site.unsafe = {site.jump + 1, jump_size - 1};
  const auto is_call = [](const instruction& each) { return each.goes == instruction::flow::call; };
  if (code.end() - site.jump < jump_size) {
    site.obstacle = fmt::format("it is shorter than a jump, which takes {} bytes", jump_size);
  } else if (std::ranges::any_of(function.code, [&](const instruction& each) {
               return is_call(each) && site.unsafe.contains(each.address + each.length);
             })) {
    site.obstacle = "a call returns into its first bytes, which a jump would overwrite";
  } else if (is_entered_at(function, site.unsafe)) {
    // With no calls, a thread is soon out of it.
    site.unsafe.size = std::max(function.range.end(), site.unsafe.end()) - site.unsafe.begin;
    if (function.parts.size() > 1 || std::ranges::any_of(function.code, is_call))
      site.obstacle = "it branches into its first bytes, which a jump would overwrite";
  } else {
    try {
      assembler moved;
      word rest = site.jump;
      for (; rest < site.unsafe.end(); rest = decoded_instruction{code, rest}.end()) moved.move({code, rest});
      moved.jump(rest);
      site.old_body = std::move(moved);
    } catch (
        const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): all its callers then get the new one
    }
  }
  return site;
}

bool has_short_callers(const build& in, const item& function) {
  return std::ranges::any_of(function.users, [&](const item* user) {
    return std::ranges::any_of(user->references, [&](const reference& each) {
      return each.as == reference::form::relative8 && in.target_of(*user, each) == &function;
    });
  });
}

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

// As call_counts::add_call does. At a function's entry the flags and the red zone are free.
assembler call_counter(word function) {
  using detail::call_counts;
  static_assert(sizeof(call_counts::slot) == 128 && offsetof(call_counts::slot, thread) == 64 &&
                call_counts::hash_bits == 8);
  assembler out;
  out.put(
      {0x48, 0x89, 0x44, 0x24, 0xF8, 0x48, 0x89, 0x4C, 0x24, 0xF0});  // mov %rax,-8(%rsp); mov %rcx,-16(%rsp)
  out.put({0x64, 0x48, 0x8B, 0x0C, 0x25, 0, 0, 0, 0, 0x69, 0xC1});  // mov %fs:0,%rcx; imul $factor,%ecx,%eax
  out.put_number(call_counts::hash_factor);
  out.put(
      {0xC1, 0xE8, 24, 0xC1, 0xE0, 7, 0x48, 0x03, 0x05});  // shr $24,%eax; shl $7,%eax; add counts(%rip),%rax
  const std::size_t distance = out.code.size();
  out.put_number(std::int32_t{});
  const std::size_t look = out.code.size();
  out.put({0x48, 0x39, 0x48, 64, 0x75, 18, 0x48, 0xFF, 0x00});  // cmp %rcx,64(%rax); jne other; incq (%rax)
  const std::size_t done = out.code.size();
  out.put({0x48, 0x8B, 0x44, 0x24, 0xF8, 0x48, 0x8B, 0x4C, 0x24, 0xF0});
  out.jump(function);
  const auto go_back = [&](std::size_t place) {
    out.put({0xEB, static_cast<unsigned>(place - out.code.size() - 2)});
  };
  out.put({0x48, 0x83, 0x78, 64, call_counts::for_all_others, 0x72, 14, 0x77,
           6});                       // other: cmpq $1,64(%rax); jb free; ja next
  out.put({0xF0, 0x48, 0xFF, 0x00});  // lock incq (%rax)
  go_back(done);
  out.put({0x48, 0x83, 0xE8, 0x80});  // next: sub $-128,%rax
  go_back(look);
  out.put({0x48, 0x89, 0x54, 0x24, 0xE8, 0x48, 0x89, 0xC2, 0x31,
           0xC0});                              // free: mov %rdx,-24(%rsp); mov %rax,%rdx; xor %eax,%eax
  out.put({0xF0, 0x48, 0x0F, 0xB1, 0x4A, 64});  // lock cmpxchg %rcx,64(%rdx)
  out.put({0x48, 0x89, 0xD0, 0x48, 0x8B, 0x54, 0x24, 0xE8});
  go_back(look);
  out.code[distance] = static_cast<char>(out.code.size() - look);
  out.references.push_back({out.code.size(), 0, detail::plan::form::absolute64, 0});
  out.put_number(word{});
  return out;
}

// The register that is to get the result holds the address meanwhile.
std::optional<assembler> through_slot(const build& in, const instruction& one, const reference& made,
                                      word slot, word offset) {
  const auto operation = static_cast<ZydisMnemonic>(one.operation);
  const bool is_load = (operation == ZYDIS_MNEMONIC_MOV || operation == ZYDIS_MNEMONIC_MOVSXD) &&
                       made.is_for == reference::use::access;
  const bool takes_address = (operation == ZYDIS_MNEMONIC_MOV || operation == ZYDIS_MNEMONIC_LEA) &&
                             made.is_for == reference::use::address;
  if ((!is_load && !takes_address) || !std::has_single_bit(one.overwrites) ||
      (one.reads | one.points_with) != 0)
    return std::nullopt;
  const auto number = static_cast<ZyanU8>(std::countr_zero(one.overwrites));
  const ZydisRegister whole = ZydisRegisterEncode(ZYDIS_REGCLASS_GPR64, number);
  const decoded_instruction read{{one.address, in.file.bytes({one.address, one.length})}, one.address};
  const ZydisRegister result =
      is_load && read.operand_width == 32 ? ZydisRegisterEncode(ZYDIS_REGCLASS_GPR32, number) : whole;
  assembler out;
  out.put_relative({number < 8 ? 0x48U : 0x4CU, 0x8B, 0x05U | (number & 7U) << 3}, slot);  // mov
  put(out, is_load ? operation : ZYDIS_MNEMONIC_LEA,
      {in_register(result), in_memory(whole, offset, is_load ? made.size : sizeof(word))});
  out.jump(read.end());
  return out;
}

}  // namespace compart::diff
