#pragma once

#include "selection.hpp"

// What code alone cannot change in a running program. Each throws std::runtime_error with the cause.

namespace compart::diff {

void check_builds(const builds& both);
void check_types(const builds& both, const comparison& compared, selection& chosen);
// That of the whole build, and not only what the chosen functions use.
void check_all_data(const builds& both, const comparison& compared, selection& chosen);
void check_data(const builds& both, const comparison& compared, const item& next);
void check_start_up(const builds& both, const comparison& compared, selection& chosen);

// The end of a refusal that is about the program's state.
inline const char* way_out(const builds& both) {
  return both.old.file.is_library ? "If the library has handles, compart upgrade gives new ones to the new "
                                    "build; otherwise restart the program"
                                  : "Write the fix so that it leaves that alone, or restart the program";
}

inline bool is_main(const item& function) { return function.symbol_name() == "main"; }
bool may_never_return(const studied_build& in, const item& function);
bool has_ubsan(const build& checked);

}  // namespace compart::diff
