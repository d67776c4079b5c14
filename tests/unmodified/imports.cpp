#include <unistd.h>

#include <compart/patch.hpp>

COMPART_PATCH_IMPORT(getpgrp, [](auto next) { return next() + 1; });
