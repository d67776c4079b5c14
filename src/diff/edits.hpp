#pragma once

#include "linker.hpp"

namespace compart::diff {

// What is changed in the running code.
struct running_changes {
  std::vector<plan::edit> edits;
  std::vector<plan::function> functions;
  std::string names;
};

// Leads the entry of each old function to the new one. A call of an old function that is in progress goes on
// calling the old ones, so that it ends as it began.
running_changes plan_edits(const builds& both, const comparison& compared, selection& chosen, linker& linked);

}  // namespace compart::diff
