#pragma once

// The version of every structure that a program shares with other modules, plug-ins and helpers. It is the
// type of their ELF note, and names the helpers' folder. docs/testing.md says when it changes.
#define COMPART_DETAIL_LAYOUT_VERSION 2
