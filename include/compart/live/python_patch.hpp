#pragma once

#include <compart/describe/call_counts.hpp>
#include <compart/table/table.hpp>

// What the Python plug-in offers. Plain types only, since the two sides may have different C++ libraries.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct python_request {
  const char* name;
  const char* source;
  std::size_t source_size;
  bool only_compiles;
  call_counts* counts;
  void* context;
  void (*add)(void* context, const char* function, const replacement& made);
  // Once, at the end. The problem is null on success.
  void (*finish)(void* context, const char* versions, const char* problem);
};

using python_loader = void (*)(const python_request&);

}  // namespace compart::detail
#pragma GCC visibility pop
