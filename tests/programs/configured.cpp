#include <fmt/format.h>

#include <compart/compart.hpp>

COMPART_SETTINGS(.backend = "mprotect", .allow_ungated = "one,two", .forbid_weakening = true,
                 .libraries = {{.name = "zstd", .on_violation = "fail"}});

int main() { fmt::print("{}", compart::backend_name()); }
