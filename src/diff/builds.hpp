#pragma once

#include "data_flow.hpp"
#include "debug_info.hpp"
#include "pairing.hpp"

namespace compart::diff {

struct studied_build : build {
  using build::build;

  data_flow flow{*this};
  debug_info debug{file};
};

// The two builds, side by side.
struct builds {
  builds(const std::string& old_path, const std::string& new_path, const std::string& debug_folder)
      : old{old_path, debug_folder}, next{new_path, debug_folder} {}

  const studied_build old, next;
  pairing pairs{old, next};
};

}  // namespace compart::diff
