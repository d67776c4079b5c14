#pragma once

#include "conversation.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace remote {

// Has a helper load code. It is confined by then, so its loader gets each file from here.
class loading final : public conversation {
 public:
  explicit loading(std::shared_ptr<helper> other);

  // Waits until a new helper is confined.
  void greet();

  // Return the handle there. They throw std::runtime_error if the loader refuses.
  word load_file(const std::string& path);
  word load_bytes(const std::string& name, std::string_view bytes);

  // Zero if the module has none.
  word find(word module, const std::string& symbol);
  // Has a patch file add its calls to these.
  void count_calls(word module, call_counts& counts);

 private:
  void on_system_call(wire::message& message) override;
  [[nodiscard]] owned_descriptor open_for_loader(const std::string& path) const;

  std::string offered_path_;
  owned_descriptor offered_;
  bool is_loading_ = false;
};

}  // namespace remote
}  // namespace compart::detail
#pragma GCC visibility pop
