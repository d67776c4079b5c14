// For the helpers that have no runtime, and so not its note. With no content, it leads a process nowhere.

#include <elf.h>
#include <compart/runtime/layout.hpp>

__attribute__((section(".note.compart"), aligned(4), used, retain)) static const struct {
  Elf64_Nhdr header;
  char owner[sizeof "compart"];
} note = {{sizeof note.owner, 0, COMPART_DETAIL_LAYOUT_VERSION}, "compart"};
