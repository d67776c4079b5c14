#include "../decoding.hpp"

#include <dwarf.h>

#include <cstring>

#include "redirect/x86_64/assembler.hpp"
#include "registers.hpp"

namespace compart::diff {
namespace {

struct full_instruction : ZydisDecodedInstruction {
  full_instruction(const elf_input& file, word at, word limit) : ZydisDecodedInstruction{}, address{at} {
    static const ZydisDecoder decoder = detail::make_decoder();
    const std::string_view bytes = file.bytes({at, limit - at});
    is_valid = ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes.data(), bytes.size(), this, room));
    if (!is_valid) static_cast<ZydisDecodedInstruction&>(*this) = {};
    length = std::max<ZyanU8>(length, 1);
  }

  [[nodiscard]] word end() const { return address + length; }
  [[nodiscard]] std::span<const ZydisDecodedOperand> operands() const { return {room, operand_count}; }
  [[nodiscard]] bool is_any_of(std::initializer_list<ZydisMnemonic> names) const {
    return std::ranges::find(names, mnemonic) != names.end();
  }

  // Its result does not depend on the register that it seems to read.
  [[nodiscard]] bool clears_register() const {
    if (operand_count_visible < 2 ||
        !is_any_of({ZYDIS_MNEMONIC_XOR, ZYDIS_MNEMONIC_SUB, ZYDIS_MNEMONIC_SBB, ZYDIS_MNEMONIC_PXOR,
                    ZYDIS_MNEMONIC_XORPS, ZYDIS_MNEMONIC_XORPD, ZYDIS_MNEMONIC_VPXOR, ZYDIS_MNEMONIC_VXORPS,
                    ZYDIS_MNEMONIC_VXORPD, ZYDIS_MNEMONIC_PCMPEQD}))
      return false;
    const ZydisDecodedOperand &left = room[operand_count_visible - 2],
                              &right = room[operand_count_visible - 1];
    return left.type == ZYDIS_OPERAND_TYPE_REGISTER && right.type == left.type &&
           left.reg.value == right.reg.value;
  }

  [[nodiscard]] instruction::flow flow() const {
    using enum instruction::flow;
    if (!is_valid) return undecodable;
    switch (meta.category) {
      case ZYDIS_CATEGORY_CALL: return call;
      case ZYDIS_CATEGORY_UNCOND_BR: return jump;
      case ZYDIS_CATEGORY_COND_BR: return branch;
      case ZYDIS_CATEGORY_RET: return returns;
      default: return is_any_of({ZYDIS_MNEMONIC_UD2, ZYDIS_MNEMONIC_HLT, ZYDIS_MNEMONIC_INT3}) ? stops : next;
    }
  }

  word address;
  bool is_valid;
  ZydisDecodedOperand room[ZYDIS_MAX_OPERAND_COUNT];
};

void note_register(const ZydisDecodedOperand& operand, instruction& made) {
  const register_set named = registers::of(operand.reg.value);
  const ZydisRegisterClass family = ZydisRegisterGetClass(operand.reg.value);
  const bool is_low_byte = family == ZYDIS_REGCLASS_GPR8 &&
                           (operand.reg.value < ZYDIS_REGISTER_AH || operand.reg.value > ZYDIS_REGISTER_BH);
  if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0) {
    made.reads |= named;
    made.reads_beyond_low_byte |= is_low_byte ? 0 : named;
  }
  if ((operand.actions & ZYDIS_OPERAND_ACTION_WRITE) != 0 && is_low_byte) made.overwrites_low_byte |= named;
  if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) made.writes |= named;
  if ((operand.actions & ZYDIS_OPERAND_ACTION_WRITE) != 0 && operand.size >= 32) made.overwrites |= named;
  if (family == ZYDIS_REGCLASS_YMM) made.writes |= registers::wide_vectors;
  if (family == ZYDIS_REGCLASS_ZMM) made.writes |= registers::widest_vectors;
}

void note_memory(const ZydisDecodedOperand& operand, instruction& made) {
  const register_set named = registers::of(operand.mem.base) | registers::of(operand.mem.index);
  (operand.mem.type == ZYDIS_MEMOP_TYPE_AGEN ? made.reads : made.points_with) |= named;
  made.reads_beyond_low_byte |= named;
  made.stores |= (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
  made.reaches_back |= operand.mem.disp.value < 0;
  if (operand.size >= 128 && (named & (registers::rsp | registers::rbp)) != 0)
    made.writes |= registers::aligned_stack;
}

instruction summary_of(const full_instruction& read) {
  instruction made{.address = read.address,
                   .operation = static_cast<std::uint16_t>(read.mnemonic),
                   .length = read.length,
                   .goes = read.flow(),
                   .compares = read.is_any_of({ZYDIS_MNEMONIC_CMP, ZYDIS_MNEMONIC_TEST}) ||
                               (read.mnemonic == ZYDIS_MNEMONIC_SUB && read.raw.imm[0].size == 0),
                   .copies = read.mnemonic == ZYDIS_MNEMONIC_MOV && read.operand_width == 32};
  for (const ZydisDecodedOperand& each : read.operands()) {
    if (each.type == ZYDIS_OPERAND_TYPE_REGISTER) note_register(each, made);
    if (each.type == ZYDIS_OPERAND_TYPE_MEMORY) note_memory(each, made);
  }
  // A byte from memory may be meant to join the rest of its register.
  if (made.points_with != 0) made.overwrites_low_byte = 0;
  if (read.clears_register()) {
    made.reads = made.reads_beyond_low_byte = 0;
    made.compares = false;
  }
  return made;
}

std::optional<reference> in_memory_operand(const elf_input& file, const full_instruction& read,
                                           const ZydisDecodedOperand& operand) {
  using enum reference::use;
  const auto& memory = operand.mem;
  if (operand.visibility != ZYDIS_OPERAND_VISIBILITY_EXPLICIT || read.raw.disp.size < 32 ||
      memory.segment == ZYDIS_REGISTER_FS || memory.segment == ZYDIS_REGISTER_GS)
    return std::nullopt;
  const bool only_computes = memory.type == ZYDIS_MEMOP_TYPE_AGEN;
  reference made{.place = read.address + read.raw.disp.offset,
                 .from = read.end(),
                 .target = static_cast<word>(memory.disp.value),
                 .as = reference::form::relative32,
                 .is_for = only_computes ? address : access,
                 .size = operand.size / 8U};
  if (memory.base == ZYDIS_REGISTER_RIP) {
    made.target += read.end();
    return made;
  }
  if (!file.has_fixed_address || !file.extent().contains(made.target - 1)) return std::nullopt;
  made.as = read.raw.disp.size == 64 ? reference::form::absolute64 : reference::form::absolute32;
  made.may_be_number = only_computes || memory.base != ZYDIS_REGISTER_NONE;
  if (!only_computes && (memory.base != ZYDIS_REGISTER_NONE || memory.index != ZYDIS_REGISTER_NONE))
    made.is_for = indexed;
  return made;
}

std::optional<reference> in_immediate(const elf_input& file, const full_instruction& read) {
  using enum reference::form;
  const auto& number = read.raw.imm[0];
  const word place = read.address + number.offset;
  if (number.is_relative != 0) {
    return reference{place, read.end(), read.end() + number.value.u,
                     number.size == 8 ? relative8 : relative32, reference::use::branch};
  }
  if (!file.has_fixed_address || number.size < 32 || !file.extent().contains(number.value.u - 1) ||
      !read.is_any_of({ZYDIS_MNEMONIC_MOV, ZYDIS_MNEMONIC_PUSH, ZYDIS_MNEMONIC_CMP, ZYDIS_MNEMONIC_ADD,
                       ZYDIS_MNEMONIC_SUB}))
    return std::nullopt;
  // A pointer has 64 bits, though one that is loaded into a register needs only 32 of them.
  const bool loads_register =
      read.mnemonic == ZYDIS_MNEMONIC_MOV && read.room[0].type == ZYDIS_OPERAND_TYPE_REGISTER;
  if (read.operand_width != 64 && !loads_register) return std::nullopt;
  return reference{
      place, 0, number.value.u, number.size == 64 ? absolute64 : absolute32, reference::use::address, true};
}

// Under clang 16's UBSan, a function starts with a jump over "v2" and the distance to its type. That is data,
// and as code it could swallow the first instructions. This returns its length.
std::uint8_t read_type_mark(const elf_input& file, address_range code, item& function) {
  constexpr std::string_view mark = "\xEB\x06v2";
  constexpr std::uint8_t length = mark.size() + sizeof(std::int32_t);
  const std::string_view bytes = file.bytes(code);
  if (bytes.size() < length || !bytes.starts_with(mark)) return 0;
  std::int32_t distance = 0;
  std::memcpy(&distance, &bytes[mark.size()], sizeof distance);
  function.code.push_back({.address = code.begin,
                           .first_reference = static_cast<std::uint32_t>(function.references.size()),
                           .length = length,
                           .reference_count = 1});
  function.references.push_back({.place = code.begin + mark.size(),
                                 .from = code.begin,
                                 .target = code.begin + static_cast<word>(distance),
                                 .as = reference::form::relative32,
                                 .is_for = reference::use::access,
                                 .size = sizeof(word),
                                 .instruction = static_cast<std::uint32_t>(function.code.size() - 1)});
  return length;
}

}  // namespace

void decode(const elf_input& file, item& function) {
  for (item::part& part : function.parts) {
    part.first_instruction = function.code.size();
    for (word address = part.range.begin + read_type_mark(file, part.range, function);
         address < part.range.end();) {
      const full_instruction read{file, address, part.range.end()};
      address = read.end();
      if (read.mnemonic == ZYDIS_MNEMONIC_NOP) continue;
      instruction made = summary_of(read);
      made.first_reference = static_cast<std::uint32_t>(function.references.size());
      const auto add = [&](const std::optional<reference>& found) {
        if (!found) return;
        function.references.emplace_back(*found).instruction =
            static_cast<std::uint32_t>(function.code.size());
        ++made.reference_count;
      };
      for (const ZydisDecodedOperand& each : read.operands()) {
        if (each.type == ZYDIS_OPERAND_TYPE_MEMORY) add(in_memory_operand(file, read, each));
      }
      add(in_immediate(file, read));
      function.code.push_back(made);
    }
  }
}

std::vector<found_stub> stubs_in(const elf_input& file, address_range table) {
  std::vector<found_stub> found;
  for (word address = table.begin, start = address; address < table.end();) {
    const full_instruction read{file, address, table.end()};
    address = read.end();
    const bool jumps = read.mnemonic == ZYDIS_MNEMONIC_JMP;
    if (jumps && read.room[0].type == ZYDIS_OPERAND_TYPE_MEMORY)
      found.push_back({{start, address - start}, address + static_cast<word>(read.raw.disp.value)});
    if (jumps || read.is_any_of({ZYDIS_MNEMONIC_NOP, ZYDIS_MNEMONIC_INT3})) start = address;
  }
  return found;
}

bool is_table_of_distances(const item& function, const reference& made) {
  if (made.is_for != reference::use::address || made.as != reference::form::relative32 || !function.is_code())
    return false;
  const register_set table = function.code[made.instruction].overwrites;
  register_set entry = 0;
  for (const instruction& each : std::span{function.code}.subspan(made.instruction + 1)) {
    if ((each.operation == ZYDIS_MNEMONIC_ADD || each.operation == ZYDIS_MNEMONIC_LEA) && entry != 0 &&
        each.reads == (table | entry))
      return true;
    if (each.operation == ZYDIS_MNEMONIC_MOVSXD && (each.points_with & table) != 0) entry = each.overwrites;
    // A loop may have it in a register that calls keep, past an epilogue.
    if ((each.overwrites & table) != 0 && each.operation != ZYDIS_MNEMONIC_POP) break;
  }
  return false;
}

std::optional<std::size_t> size_of_stack_arguments(const elf_input& file, const item& function) {
  Dwarf_Addr bias = 0;
  Dwarf_CFI* frames = dwfl_module_eh_cfi(file.module(), &bias);
  std::int64_t size = 0;
  for (const instruction& each : function.code) {
    if (((each.reads | each.points_with) & (registers::rsp | registers::rbp)) == 0) continue;
    Dwarf_Frame* frame = nullptr;
    if (dwarf_cfi_addrframe(frames, each.address, &frame) != 0) return std::nullopt;
    const std::unique_ptr<Dwarf_Frame, void (*)(void*)> owned{frame, std::free};
    Dwarf_Op* rule = nullptr;
    std::size_t count = 0;
    if (dwarf_frame_cfa(frame, &rule, &count) != 0 || count != 1 || rule->atom != DW_OP_bregx)
      return std::nullopt;
    constexpr Dwarf_Word rbp_in_dwarf = 6;
    const ZydisRegister base = rule->number == rbp_in_dwarf ? ZYDIS_REGISTER_RBP : ZYDIS_REGISTER_RSP;
    const full_instruction read{file, each.address, each.address + each.length};
    for (const ZydisDecodedOperand& operand : read.operands()) {
      if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.mem.base != base) continue;
      const std::int64_t offset = operand.mem.disp.value - static_cast<std::int64_t>(rule->number2);
      if (offset < 0) continue;
      if (operand.mem.type == ZYDIS_MEMOP_TYPE_AGEN || operand.mem.index != ZYDIS_REGISTER_NONE)
        return std::nullopt;
      size = std::max(size, offset + operand.size / 8);
    }
  }
  return detail::round_up(static_cast<std::size_t>(size), sizeof(word));
}

}  // namespace compart::diff
