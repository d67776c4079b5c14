#pragma once

#include <compart/control/protocol.hpp>
#include <compart/control/signature.hpp>
#include <compart/control/status.hpp>

// What the socket and the folder can ask for. Every change and refusal is logged with who asked.

#pragma GCC visibility push(hidden)
namespace compart::detail {

class control_commands {
 public:
  // The keys are read for each file, so that they can change while the process runs.
  explicit control_commands(const std::string& trusted_keys)
      : trusted_keys_{trusted_keys.empty() ? "" : std::filesystem::absolute(trusted_keys).string()} {
    start_sodium();
    if (!trusted_keys_.empty()) read_keys(trusted_keys_, public_key_word);
  }

  [[nodiscard]] std::string apply(control_request asked, repair_order::file_type type,
                                  const std::string& who) const {
    check_patch_name(asked.name);
    const std::string sha256 = sha256_of(asked.file);
    try {
      if (!trusted_keys_.empty()) {
        if (asked.signature.empty()) refuse("it is not signed, and this process takes only signed files");
        check_signature(asked.signature, asked.name, sha256, read_keys(trusted_keys_, public_key_word));
      }
      repair_order order{type, asked.name, std::move(asked.file), sha256, asked.library, asked.only};
      if (asked.deadline >= 0) order.deadline = asked.deadline * os::millisecond;
      const std::string outcome = repair_set::of_process().apply(std::move(order));
      return logged(asked.name, outcome + repair_set::of_process().caveat_for(asked.name), who, sha256);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error{logged(asked.name, fmt::format("refused: {}", error.what()), who, sha256)};
    }
  }

  static std::string revert(const std::string& name, const std::string& who) {
    check_patch_name(name);
    try {
      return logged(name, "reverted", who, repair_set::of_process().revert(name)->sha256);
    } catch (const std::runtime_error& error) {
      refuse("cannot revert {:?}: {}", name, error.what());
    }
  }

  [[nodiscard]] nlohmann::json serve(control_request asked, const std::string& who) const {
    using enum repair_order::file_type;
    if (asked.command == "apply") return apply(std::move(asked), patch, who);
    if (asked.command == "apply-python") return apply(std::move(asked), python, who);
    if (asked.command == "upgrade") return apply(std::move(asked), upgrade, who);
    if (asked.command == "revert") return revert(asked.name, who);
    if (asked.command == "backend") return switch_backend(asked, who);
    if (asked.command != "status") refuse("this process has no command {:?}", asked.command.substr(0, 100));
    nlohmann::json status = process_status();
    status["signatures_required"] = !trusted_keys_.empty();
    return status;
  }

 private:
  static std::string switch_backend(const control_request& asked, const std::string& who) {
    try {
      std::string outcome = repair_set::of_process().switch_backend(asked.library, asked.name);
      os::say("{} (for {})", outcome, who);
      return outcome;
    } catch (const std::runtime_error& error) {
      os::say("a change of back end was refused: {} (for {})", error.what(), who);
      refuse("cannot change the back end: {}", error.what());
    }
  }

  static std::string logged(const std::string& name, const std::string& outcome, const std::string& who,
                            const std::string& sha256) {
    std::string message = fmt::format("{:?} {}", name, outcome);
    os::say("{} (for {}; sha256 {})", message.substr(0, 700), who, sha256);
    return message;
  }

  std::string trusted_keys_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
