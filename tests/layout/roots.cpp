// Where the search for shared structures starts. It follows members, pointers, signatures, bases and derived
// classes from here, and takes all of namespace wire.

#include <compart/harden.hpp>
#include <compart/live/python_patch.hpp>
#include <compart/live/redirect.hpp>
#include <compart/live/repair_set.hpp>
#include <compart/wrap.hpp>

#include "wire/wire.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct layout_roots {
  module_page* page;
  thread_slot* slot;
  wire::header* arena;

  // Found by their addresses alone.
  heap_root* heap;
  span* heap_directory;

  // What plug-ins export, under the names that they are looked up by.
  bool (*compart_change)(const plug_in_request&, os::line&);
  site_finder compart_find_site;
  code_preparer compart_prepare_code;
  editor_maker compart_make_editor;
  python_loader compart_load_python;
  void (*compart_serve)(bool);
  const remote_services* (*compart_start_remote)(os::line&);
};

}  // namespace compart::detail
#pragma GCC visibility pop
