#pragma once

#include <compart/backend/remote.hpp>
#include <compart/live/kept_descriptor.hpp>

#include "breach.hpp"

// What a helper needs to run a variant that has a sanitizer. These throw std::runtime_error.

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// The variant's folder has a program with nothing but the runtime, and our own code is preloaded into it. So
// a folder fits every release, and the machine needs no compiler.
struct sanitizer_runtime {
  sanitizer_runtime(const variant_order& variant, const std::string& host_path);

  static const char* const path;
  static const char* const variables[];
  owned_descriptor program, host_code;
};

std::string with_calls_of_sanitizers(const std::string& calls);

kept_descriptor make_report_file();
// Adds what the sanitizer wrote. Without `is_finding` that is its complaint of something else.
void add_finding(breach& found, const kept_descriptor& report, bool is_finding);

// Not open unless compart variants is measuring.
owned_descriptor open_profile();

}  // namespace compart::detail::remote
#pragma GCC visibility pop
