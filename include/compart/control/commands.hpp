#pragma once

#include <compart/control/manifest.hpp>
#include <compart/control/signature.hpp>
#include <compart/control/status.hpp>
#include <compart/control/workers.hpp>

// What the socket and the folder can ask for. Every change and refusal is logged with who asked.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct asker {
  std::string who;
  bool is_parent = false;  // it has checked the signature, and may be able to read keys that a worker cannot
};

class control_commands {
 public:
  // The keys are read for each file, so that they can change while the process runs.
  explicit control_commands(std::string trusted_keys) : trusted_keys_{std::move(trusted_keys)} {
    start_sodium();
  }

  // Here and in every worker, or nowhere. Each keeps what it needs to go back until the first process has
  // heard from all.
  std::string change(control_request asked, const asker& from) const {
    const bool leads = asked.change == 0;
    while (asked.change == 0) randombytes_buf(&asked.change, sizeof asked.change);
    repair_set::of_process().begin_change(asked.change);
    std::string outcome;
    try {
      outcome = change_here(asked, from, leads);
    } catch (const std::runtime_error&) {
      repair_set::of_process().end_change(asked.change, false);
      throw;
    }
    std::size_t reached = 0;
    // A worker that is forked from now on has the change already.
    for (const pid_t worker : workers.all()) {
      try {
        reached += worker_list::ask(worker, asked, worker_patience).has_value() ? 1U : 0U;
      } catch (const std::runtime_error& error) {
        if (leads) end_change(asked.change, false);
        os::say("{:?} was taken back everywhere, because of worker {} (for {})", asked.name, worker,
                from.who);
        refuse("worker {} refused, so all went back: {}", worker, error.what());
      }
    }
    if (leads) end_change(asked.change, true);
    return reached == 0
               ? outcome
               : fmt::format("{}, and the same in {} worker{}", outcome, reached, reached == 1 ? "" : "s");
  }

  [[nodiscard]] nlohmann::json serve(control_request asked, const asker& from) const {
    if (asked.command == "status") return status(asked);
    if (asked.command != "keep" && asked.command != "undo") return change(std::move(asked), from);
    end_change(asked.change, asked.command == "keep");
    return "done";
  }

  worker_list workers;

 private:
  static constexpr time_t worker_patience = 10;

  [[nodiscard]] std::string change_here(const control_request& asked, const asker& from, bool leads) const {
    using enum repair_order::file_type;
    if (asked.command == "apply") return apply(asked, patch, from);
    if (asked.command == "apply-python") return apply(asked, python, from);
    if (asked.command == "apply-object") return apply(asked, any_object, from);
    if (asked.command == "upgrade") return apply(asked, upgrade, from);
    if (asked.command == "harden") return apply(asked, variants, from);
    if (asked.command == "backend") return switch_backend(asked, from.who);
    if (asked.command != "revert") refuse("this process has no command {:?}", asked.command.substr(0, 100));
    return leads || repair_set::of_process().has(asked.name) ? revert(asked.name, from.who) : "";
  }

  void end_change(std::uint64_t change, bool keep) const {
    try {
      repair_set::of_process().end_change(change, keep);
    } catch (const std::runtime_error& error) {
      os::say("process {} cannot take its last change back: {}", getpid(), error.what());
    }
    for (const pid_t each : workers.all()) {
      try {
        // One that is stopped reads this when it goes on.
        worker_list::ask(each, {.command = keep ? "keep" : "undo", .change = change}, 1);
      } catch (const std::runtime_error& error) {
        os::say("worker {} did not confirm the end of a change: {}", each, error.what());
      }
    }
  }

  [[nodiscard]] nlohmann::json status(const control_request& asked) const {
    nlohmann::json status = process_status();
    status["signatures_required"] = !trusted_keys_.empty();
    nlohmann::json& listed = status["workers"] = nlohmann::json::array();
    for (const pid_t each : workers.all()) {
      try {
        if (const auto answer = worker_list::ask(each, asked, 2)) listed.push_back(*answer);
      } catch (const std::runtime_error& error) {
        listed.push_back({{"pid", each}, {"error", error.what()}});
      }
    }
    return status;
  }

  [[nodiscard]] std::string apply(const control_request& asked, repair_order::file_type type,
                                  const asker& from) const {
    check_patch_name(asked.name);
    const std::string sha256 = sha256_of(asked.file);
    try {
      if (!trusted_keys_.empty() && !from.is_parent) {
        if (asked.signature.empty()) refuse("it is not signed, and this process takes only signed files");
        check_signature(asked.signature, asked.name, sha256, read_keys(trusted_keys_, public_key_word));
      }
      repair_order order{type, asked.name, asked.file, sha256, asked.library, asked.only};
      if (asked.deadline >= 0) order.deadline = asked.deadline * os::millisecond;
      if (type == repair_order::file_type::variants) add_manifest(order, asked.selective);
      const std::string outcome = repair_set::of_process().apply(std::move(order));
      return logged(asked.name, outcome + repair_set::of_process().caveat_for(asked.name), from.who, sha256);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error{
          logged(asked.name, fmt::format("refused: {}", error.what()), from.who, sha256)};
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
