// A shared object with each thing that compart reads from one: a soname, symbols and both kinds of note.

#include <elf.h>

#include <compart/describe/patch_format.hpp>
#include <compart/runtime/layout.hpp>

namespace {

using namespace compart::detail;
using type = patch_claim::type;

struct claim_note {
  constexpr claim_note(type of, const char* library, const char* function, const char* text) {
    append(owner, patch_note_owner);
    claim.of = of;
    append(claim.library, library);
    append(claim.function, function);
    append(claim.text, text);
  }

  Elf64_Nhdr header{sizeof patch_note_owner, sizeof(patch_claim), patch_format};
  char owner[16] = {};
  patch_claim claim{};
};

struct layout_note {
  Elf64_Nhdr header{sizeof "compart", 0, COMPART_DETAIL_LAYOUT_VERSION};
  char owner[8] = "compart";
};

[[gnu::used, gnu::section(".note.seed"), gnu::aligned(4)]] constexpr struct {
  layout_note layout;
#if IS_WRAPPED
  claim_note claims[3] = {{type::function, "zlib", "crc32", "u8(u8,p,u4)"},
                          {type::function, "zlib", "crc33", "v0()"},
                          {type::versions, "zlib", "", "1.2.11,1.3"}};
#else
  claim_note claims[3] = {{type::imported, program_name, "", "fsync"},
                          {type::symbol, program_name, "", "parse"},
                          {type::build_ids, program_name, "", "0123abcd"}};
#endif
} notes{};

}  // namespace

extern "C" {
// NOLINTNEXTLINE(bugprone-reserved-identifier): a variant's sanitizer is known by such a name
void __ubsan_handle_nothing() {}
void compart_catch_up() {}
}
