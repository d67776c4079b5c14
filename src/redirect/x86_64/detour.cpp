#include "../detour.hpp"

#include "assembler.hpp"

namespace compart::detail {

detour plan_detour(word entry, std::string_view bytes, word trampoline, word slot) {
  const code_view function{entry, bytes};
  const word start = past_landing_pad(function);
  if (function.end() - start < jump_size)
    refuse("it is too short: a jump takes {} bytes, and it has {}", jump_size, function.end() - start);

  assembler moved;
  moved.put_relative({0xFF, 0x25}, slot);  // jmp
  const word original = trampoline + moved.code.size();
  moved.put({0xF3, 0x0F, 0x1E, 0xFA});  // endbr64
  word rest = start;
  while (rest < start + jump_size) {
    const decoded_instruction next{function, rest};
    moved.move(next);
    rest = next.end();
    if (next.is_call() && rest < start + jump_size)
      refuse("a call returns into its first bytes, which the jump would overwrite");
  }
  moved.jump(rest);

  for (word address = start; address < function.end();) {
    const decoded_instruction next{function, address};
    const bool is_recursion = next.is_call() && next.branch_target() == function.begin;
    if (next.is_direct_branch() && !is_recursion &&
        address_range{start, rest - start}.contains(next.branch_target()))
      refuse("it branches into its first {} bytes, which the jump would overwrite", rest - function.begin);
    address = next.end();
  }

  assembler jump;
  jump.jump(trampoline);
  jump.code.resize(rest - start, '\xCC');  // int3
  return {{start, rest - start}, jump.placed_at(start), moved.placed_at(trampoline), original};
}

}  // namespace compart::detail
