#include "../detour.hpp"

#include <Zydis/Zydis.h>

#include <compart/live/refusal.hpp>

namespace compart::detail {

// Half of what a displacement holds, which leaves the rest for what the function refers to.
const std::size_t detour_reach = std::size_t{1} << 30;

namespace {

constexpr std::size_t jump_size = 5;

struct instruction : ZydisDecodedInstruction {
  instruction(word at, word limit) : ZydisDecodedInstruction{}, address{at} {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, nullptr, bytes_at(at), limit - at, this)))
      refuse("it holds bytes that are not instructions");
  }

  [[nodiscard]] word end() const { return address + length; }
  [[nodiscard]] bool is_direct_branch() const { return raw.imm[0].is_relative != 0; }
  [[nodiscard]] word branch_target() const { return end() + static_cast<word>(raw.imm[0].value.s); }
  [[nodiscard]] bool is_call() const { return meta.category == ZYDIS_CATEGORY_CALL; }

  word address;
};

class assembler {
 public:
  explicit assembler(word origin) : origin_{origin} {}

  [[nodiscard]] word here() const { return origin_ + code.size(); }

  void put(std::initializer_list<unsigned> bytes) {
    for (const unsigned each : bytes) code.push_back(static_cast<std::byte>(each));
  }

  void put_bytes(const void* bytes, std::size_t size) {
    code.insert(code.end(), static_cast<const std::byte*>(bytes),
                static_cast<const std::byte*>(bytes) + size);
  }

  // An instruction that ends in the distance to `target`.
  void put_relative(std::initializer_list<unsigned> opcode, word target) {
    put(opcode);
    const std::int32_t distance = distance_between(here() + sizeof distance, target);
    put_bytes(&distance, sizeof distance);
  }

  void jump(word target) { put_relative({0xE9}, target); }

  // The same effect from another address.
  void move(const instruction& moved) {
    if (moved.is_call()) return move_call(moved);
    if (moved.is_direct_branch()) return move_branch(moved);
    put_bytes(bytes_at(moved.address), moved.length);
    if ((moved.attributes & ZYDIS_ATTRIB_IS_RELATIVE) == 0) return;
    const std::int32_t distance =
        distance_between(here(), moved.end() + static_cast<word>(moved.raw.disp.value));
    std::memcpy(&code[code.size() - moved.length + moved.raw.disp.offset], &distance, sizeof distance);
  }

  std::vector<std::byte> code;

 private:
  static std::int32_t distance_between(word from, word to) {
    const auto distance = static_cast<std::int64_t>(to - from);
    if (distance != static_cast<std::int32_t>(distance)) refuse("it refers to something too far away");
    return static_cast<std::int32_t>(distance);
  }

  // It returns into the function itself, since an exception could not unwind through the trampoline.
  void move_call(const instruction& call) {
    if (!call.is_direct_branch()) refuse("it starts with an indirect call");
    const word back = call.end();
    put_relative({0xFF, 0x35}, here() + 6 + jump_size);  // push
    jump(call.branch_target());
    put_bytes(&back, sizeof back);
  }

  void move_branch(const instruction& branch) {
    if (branch.mnemonic == ZYDIS_MNEMONIC_JMP) return jump(branch.branch_target());
    const bool is_conditional =
        (branch.opcode & 0xF0) == (branch.opcode_map == ZYDIS_OPCODE_MAP_0F ? 0x80 : 0x70);
    if (!is_conditional)
      refuse("it starts with {}, which cannot be moved", ZydisMnemonicGetString(branch.mnemonic));
    put_relative({0x0F, 0x80U | (branch.opcode & 0x0FU)}, branch.branch_target());
  }

  word origin_;
};

}  // namespace

detour plan_detour(address_range function, word trampoline, word slot) {
  word start = function.begin;
  // The landing pad stays where indirect calls arrive.
  if (function.size != 0 && instruction{start, function.end()}.mnemonic == ZYDIS_MNEMONIC_ENDBR64) start += 4;
  if (function.end() - start < jump_size)
    refuse("it is too short: a jump takes {} bytes, and it has {}", jump_size, function.end() - start);

  assembler moved{trampoline};
  moved.put_relative({0xFF, 0x25}, slot);  // jmp
  const word original = moved.here();
  moved.put({0xF3, 0x0F, 0x1E, 0xFA});  // endbr64
  word rest = start;
  while (rest < start + jump_size) {
    const instruction next{rest, function.end()};
    moved.move(next);
    rest = next.end();
  }
  moved.jump(rest);

  for (word address = start; address < function.end();) {
    const instruction next{address, function.end()};
    const bool is_recursion = next.is_call() && next.branch_target() == function.begin;
    if (next.is_direct_branch() && !is_recursion &&
        address_range{start, rest - start}.contains(next.branch_target()))
      refuse("it branches into its first {} bytes, which the jump would overwrite", rest - function.begin);
    address = next.end();
  }

  assembler entry{start};
  entry.jump(trampoline);
  while (entry.here() < rest) entry.put({0xCC});  // int3
  return {{start, rest - start}, entry.code, moved.code, original};
}

}  // namespace compart::detail
