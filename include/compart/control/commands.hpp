#pragma once

#include <compart/control/anchored_path.hpp>
#include <compart/control/manifest.hpp>
#include <compart/control/signature.hpp>
#include <compart/control/status.hpp>
#include <compart/control/workers.hpp>

// What the socket and the folder can ask for. Every change and refusal is logged with who asked.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct asker {
  std::string who;
  bool is_parent = false;
};

class control_commands {
 public:
  struct setup {
    anchored_path trusted_keys;  // read for each file, so that they can change while the process runs
    const worker_list* workers = nullptr;
    bool has_parents_keys =
        false;  // which has checked each signature, and may read keys that a worker cannot
  };

  explicit control_commands(setup wanted) : setup_{std::move(wanted)} { start_sodium(); }

  // Throws std::runtime_error.
  [[nodiscard]] std::vector<public_key> trusted_keys() const {
    if (!setup_.trusted_keys.is_as_meant())
      refuse("the process has changed its root, so the trusted keys are out of reach");
    return read_keys(setup_.trusted_keys.get(), public_key_word);
  }

  // Here and in every worker, or nowhere. Each keeps what it needs to go back until the first process has
  // heard from all.
  std::string change(control_request asked, const asker& from) const {
    const bool leads = !from.is_parent;
    if (leads) randombytes_buf(&asked.change, sizeof asked.change);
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
    for (const std::shared_ptr<worker>& each : workers()) {
      try {
        reached += each->ask(asked, worker_patience).has_value() ? 1U : 0U;
      } catch (const std::runtime_error& error) {
        if (leads) end_change(asked.change, false);
        os::say("{:?} was taken back everywhere, because of worker {} (for {})", asked.name, each->number(),
                from.who);
        refuse("worker {} refused, so all went back: {}", each->number(), error.what());
      }
    }
    if (leads) end_change(asked.change, true);
    return reached == 0
               ? outcome
               : fmt::format("{}, and the same in {} worker{}", outcome, reached, reached == 1 ? "" : "s");
  }

  [[nodiscard]] nlohmann::json serve(control_request asked, const asker& from) const {
    if (asked.command == "status") return status(asked);
    if (!from.is_parent || (asked.command != "keep" && asked.command != "undo"))
      return change(std::move(asked), from);
    end_change(asked.change, asked.command == "keep");
    return "done";
  }

 private:
  static constexpr time_t worker_patience = 10;

  [[nodiscard]] std::list<std::shared_ptr<worker>> workers() const {
    return setup_.workers != nullptr ? setup_.workers->all() : std::list<std::shared_ptr<worker>>{};
  }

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
    for (const std::shared_ptr<worker>& each : workers()) {
      try {
        each->ask({.command = keep ? "keep" : "undo", .change = change}, 1, true);
      } catch (const std::runtime_error& error) {
        os::say("worker {} did not confirm the end of a change: {}", each->number(), error.what());
      }
    }
  }

  [[nodiscard]] nlohmann::json status(const control_request& asked) const {
    nlohmann::json status = process_status();
    status["signatures_required"] = !setup_.trusted_keys.empty();
    nlohmann::json& listed = status["workers"] = nlohmann::json::array();
    for (const std::shared_ptr<worker>& each : workers()) {
      try {
        std::optional<nlohmann::json> answer = each->ask(asked, 2);
        if (answer) listed.emplace_back(std::move(*answer))["pid"] = each->number();
      } catch (const std::runtime_error& error) {
        listed.push_back({{"pid", each->number()}, {"error", error.what()}});
      }
    }
    return status;
  }

  [[nodiscard]] std::string apply(const control_request& asked, repair_order::file_type type,
                                  const asker& from) const {
    check_patch_name(asked.name);
    const std::string sha256 = sha256_of(asked.file);
    try {
      if (!setup_.trusted_keys.empty() && !(from.is_parent && setup_.has_parents_keys)) {
        if (asked.signature.empty()) refuse("it is not signed, and this process takes only signed files");
        check_signature(asked.signature, asked.name, sha256, trusted_keys());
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

  setup setup_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
