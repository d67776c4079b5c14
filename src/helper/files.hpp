#pragma once

#include "memory.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// A helper opens nothing. The application opens the paths that a call names, and reads and writes its FILEs.
class file_service {
 public:
  file_service(helper_memory& talk, ledger& call) : talk_{talk}, ledger_{call} {}

  library_address lend_file(const field& what, word file);
  word lend_descriptor(const field& what, int descriptor);
  // Zero if the helper has no such stream of the application's.
  [[nodiscard]] word file_behind(library_address stream) const;

  [[nodiscard]] bool has_stream() const { return std::ranges::any_of(files_, &relayed_file::is_stream); }

  // False if the system call is none of these.
  bool serve(wire::message& call);

  // Once the call has returned. `keeper` gets what the library keeps, unless it is null.
  void finish(remote_handle* keeper);
  void close_streams(call_vector<relayed_file>& files);

 private:
  // Among the call's and its handles'.
  template <class Match>
  const relayed_file* find(Match match) const;
  void prepare_to_pass(int descriptor);
  int hand_over(owned_descriptor opened);
  word relay_descriptor(const field& what, int descriptor, owned_descriptor opened = owned_descriptor{});
  [[nodiscard]] int own_descriptor_for(word number) const;
  bool serve_path(wire::message& message);
  // Those that the call names, and those of its handles.
  [[nodiscard]] std::vector<file_family> families() const;
  bool serve_family(wire::message& message);
  word open_in_family(const file_family& family, const std::string& path, const wire::message& message);
  word tell_working_folder(word place, std::size_t room);
  word look_at(const std::string& path, word place);
  bool serve_descriptor_flags(wire::message& message);
  bool serve_stream(wire::message& message);
  word serve_transfer(const relayed_file& given, const wire::message& message);

  helper_memory& talk_;
  ledger& ledger_;
  call_vector<relayed_file> files_;
  call_vector<lent_descriptor> descriptors_;
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
