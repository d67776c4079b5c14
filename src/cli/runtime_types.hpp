#pragma once

// The runtime's structures and its reading of the settings. The command has no runtime, so it keeps out the
// note that would claim one, and would tie the command to preload libraries of its own layout.
asm(".set compart_note, 0");

#include <compart/gate/function.hpp>
#include <compart/start/configure.hpp>
