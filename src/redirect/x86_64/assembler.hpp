#pragma once

#include <Zydis/Zydis.h>

#include <compart/live/refusal.hpp>
#include <compart/os/memory.hpp>
#include <vector>

#include "../plan.hpp"

// Reads machine code, and writes some that can be placed anywhere.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constexpr std::size_t jump_size = 5;

// Bytes of code, and the address that they have or will have.
struct code_view {
  word begin;
  std::string_view bytes;

  [[nodiscard]] word end() const { return begin + bytes.size(); }
  [[nodiscard]] std::string_view from(word address) const {
    return bytes.substr(std::min(address - begin, bytes.size()));
  }
};

inline ZydisDecoder make_decoder() {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  return decoder;
}

struct decoded_instruction : ZydisDecodedInstruction {
  decoded_instruction(const code_view& code, word at)
      : ZydisDecodedInstruction{}, address{at}, bytes{code.from(at)} {
    const ZydisDecoder decoder = make_decoder();
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, nullptr, bytes.data(), bytes.size(), this)))
      refuse("it holds bytes that are not instructions");
    bytes = bytes.substr(0, length);
  }

  [[nodiscard]] word end() const { return address + length; }
  [[nodiscard]] bool is_direct_branch() const { return raw.imm[0].is_relative != 0; }
  [[nodiscard]] word branch_target() const { return end() + static_cast<word>(raw.imm[0].value.s); }
  [[nodiscard]] bool has_relative_operand() const {
    return (attributes & ZYDIS_ATTRIB_IS_RELATIVE) != 0 && !is_direct_branch();
  }
  [[nodiscard]] word operand_target() const { return end() + static_cast<word>(raw.disp.value); }
  [[nodiscard]] bool is_call() const { return meta.category == ZYDIS_CATEGORY_CALL; }
  [[nodiscard]] bool is_padding() const {
    return mnemonic == ZYDIS_MNEMONIC_NOP || mnemonic == ZYDIS_MNEMONIC_INT3;
  }
  // The next instruction runs only if something leads there.
  [[nodiscard]] bool is_last() const {
    return mnemonic == ZYDIS_MNEMONIC_JMP || mnemonic == ZYDIS_MNEMONIC_RET ||
           mnemonic == ZYDIS_MNEMONIC_UD2 || mnemonic == ZYDIS_MNEMONIC_HLT;
  }

  word address;
  std::string_view bytes;
};

class assembler {
 public:
  // A place in the code that leads out of it.
  struct reference {
    std::size_t offset, from;
    plan::form as;
    word target;
    bool is_branch = false;
  };

  void put(std::initializer_list<unsigned> bytes) {
    for (const unsigned each : bytes) code.push_back(static_cast<char>(each));
  }

  template <class Number>
  void put_number(Number value) {
    code.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  // An instruction that ends in the distance to `target`.
  void put_relative(std::initializer_list<unsigned> opcode, word target, bool is_branch = false) {
    put(opcode);
    put_number(std::int32_t{});
    references.push_back({code.size() - 4, code.size(), plan::form::relative32, target, is_branch});
  }

  void jump(word target) { put_relative({0xE9}, target, true); }

  // The same effect from another address.
  void move(const decoded_instruction& moved) {
    if (moved.is_call()) return move_call(moved);
    if (moved.is_direct_branch()) return move_branch(moved);
    copy(moved);
  }

  [[nodiscard]] std::string placed_at(word origin) const {
    std::string placed = code;
    for (const reference& each : references) {
      if (!plan::store_address(&placed[each.offset], each.as, each.target, origin + each.from))
        refuse("it refers to something too far away");
    }
    return placed;
  }

  std::string code;
  std::vector<reference> references;

 private:
  void copy(const decoded_instruction& moved) {
    const std::size_t start = code.size();
    code += moved.bytes;
    if (moved.has_relative_operand())
      references.push_back(
          {start + moved.raw.disp.offset, code.size(), plan::form::relative32, moved.operand_target()});
  }

  // It returns into the function itself, since an exception could not unwind through the moved code.
  void move_call(const decoded_instruction& call) {
    put({0xFF, 0x35});  // push
    put_number(static_cast<std::int32_t>(call.is_direct_branch() ? jump_size : call.length));
    if (call.is_direct_branch()) {
      jump(call.branch_target());
    } else {
      const bool may_use_stack = call.raw.modrm.mod != 3 && call.raw.modrm.rm == 4 && call.raw.sib.base == 4;
      if (may_use_stack && call.raw.rex.B == 0)
        refuse("it has a call through the stack, which cannot be moved");
      copy(call);
      code[code.size() - call.length + call.raw.modrm.offset] ^= 0x30;  // from call to jmp
    }
    references.push_back({code.size(), 0, plan::form::absolute64, call.end()});
    put_number(word{});
  }

  void move_branch(const decoded_instruction& branch) {
    if (branch.mnemonic == ZYDIS_MNEMONIC_JMP) return jump(branch.branch_target());
    const bool is_conditional =
        (branch.opcode & 0xF0) == (branch.opcode_map == ZYDIS_OPCODE_MAP_0F ? 0x80 : 0x70);
    if (!is_conditional) refuse("it has {}, which cannot be moved", ZydisMnemonicGetString(branch.mnemonic));
    put_relative({0x0F, 0x80U | (branch.opcode & 0x0FU)}, branch.branch_target(), true);
  }
};

// Where a jump may go at a function's entry. The landing pad stays where indirect calls arrive.
inline word past_landing_pad(const code_view& function) {
  return function.begin + (function.bytes.starts_with("\xF3\x0F\x1E\xFA") ? 4 : 0);
}

}  // namespace compart::detail
#pragma GCC visibility pop
