#pragma once

#include <compart/gate/attempt.hpp>

#include "handles.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

class program;

// A helper's memory, as one call's marshaller sees it.
class helper_memory : public isolated_memory, public conversation {
 public:
  room lend(std::size_t size, placement where) final;
  [[nodiscard]] std::size_t most_to_lend(std::size_t size, flow way) const final;
  [[nodiscard]] library_address view_without_copy(address_range buffer) const final;

  using conversation::read;
  void read(const field& what, void* to, library_address from, std::size_t size) final;
  void write(const field& what, library_address to, std::string_view content, bool holds_pointers) override;
  word import(const field& what, library_address source, const siblings& around,
              const signature* callback) override;

  library_address reallocate(library_address block, std::size_t old_size, std::size_t size) override;
  void release(library_address block, std::size_t size) override;
  std::atomic<std::size_t>* hook_account() final;

  library_address stub_for(word callback, const signature& type) final;
  const callback_registry::entry* callback_behind(library_address stub) final;
  library_address own_function(const field& what, word function, bool is_mixed) final;
  word show_function(const field& what, library_address function) final;
  word method_target(const field& what, library_address function) final;
  library_address function_for(word method_target) final {
    return {peer->library_base + offset_of_method(method_target)};
  }
  result_words call_application(const signature& type, word function, const word* values) final;
  bool may_call(const callback_registry::entry& callback) final;

  void begin_handle(handle_record& made) final;

  void reject(violation_kind kind, word address, const char* what) final;
  void refuse(const char* parameter, const char* reason) final;

  // For the call's files.
  virtual library_address open_stream(int number);
  virtual void close_stream(library_address stream);
  // Before a system call that is served once, however many helpers ask for it.
  virtual void note_effect(const wire::message& /*call*/, std::string_view /*path*/) {
    has_had_effect_ = true;
  }
  remote_resources& remote_part(handle_resources& owner);
  // Of those that share the call's resources; zero if it has none.
  word number_of_handles() {
    return ledger_.resources != nullptr ? remote_part(*ledger_.resources).number : 0;
  }

 protected:
  helper_memory(ledger& call, const program& code, std::shared_ptr<helper> other);

  const program& program_;
  bool has_had_effect_ = false;  // on the application, so that the call cannot be made again

 private:
  std::size_t text_size(library_address text, std::size_t limit) final;
  mirrored_resources& mirrored_part(handle_resources& owner) final { return remote_part(owner); }
  [[nodiscard]] word offset_in_library(library_address source) const final {
    return source.bits - peer->library_base;
  }
  void inspect(library_address start, std::size_t size) final { conversation::inspect(start.bits, size); }
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
