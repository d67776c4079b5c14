#pragma once

namespace compart::cli {

// Lists the processes whose control servers the caller may ask, and ends the command.
[[noreturn]] void list_processes(bool as_json);

}  // namespace compart::cli
