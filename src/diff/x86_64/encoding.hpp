#pragma once

#include "../entries.hpp"

// Instructions whose operands vary, through Zydis.

namespace compart::diff {

inline ZydisEncoderOperand in_register(ZydisRegister name) {
  ZydisEncoderOperand made{};
  made.type = ZYDIS_OPERAND_TYPE_REGISTER;
  made.reg.value = name;
  return made;
}

inline ZydisEncoderOperand in_memory(ZydisRegister base, std::size_t offset, std::size_t size) {
  ZydisEncoderOperand made{};
  made.type = ZYDIS_OPERAND_TYPE_MEMORY;
  made.mem = {base, ZYDIS_REGISTER_NONE, 0, static_cast<ZyanI64>(offset), static_cast<ZyanU16>(size)};
  return made;
}

inline void put(assembler& out, ZydisMnemonic operation,
                std::initializer_list<ZydisEncoderOperand> operands) {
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

}  // namespace compart::diff
