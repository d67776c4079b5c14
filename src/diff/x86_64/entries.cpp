#include "../entries.hpp"

#include "encoding.hpp"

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

assembler returning_address(word address) {
  assembler out;
  out.put_relative({0x48, 0x8D, 0x05}, address);  // lea to rax
  out.put({0xC3});                                // ret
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
