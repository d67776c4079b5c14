#pragma once

#include "draft.hpp"
#include "inclusion.hpp"

namespace compart::wrap {

struct library_names {
  std::string name, soname;
};

// The wrapper, as a C++ header.
std::string wrapper_text(const draft& drafted, const c_header& header, const inclusion& headers,
                         const library_names& library);

// What was done, and what is left to do.
std::string summary_text(const draft& drafted, const c_header& header, const inclusion& headers,
                         const std::string& file);

}  // namespace compart::wrap
