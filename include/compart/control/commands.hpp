#pragma once

#include <compart/control/anchored_path.hpp>
#include <compart/control/manifest.hpp>
#include <compart/control/signature.hpp>
#include <compart/control/status.hpp>
#include <compart/control/trial.hpp>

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
  // heard from all, or until the end of a trial.
  std::string change(control_request asked, const asker& from) {
    if (asked.is_dry_run) return dry_run(asked, from);
    if (is_on_trial() && asked.command == "revert" && asked.name == trial_->name) {
      trial_->end(trial::state::reverted, "it was reverted for " + from.who);
      return end_trial();
    }
    const bool leads = !from.is_parent;
    if (leads) randombytes_buf(&asked.change, sizeof asked.change);
    repair_set::of_process().begin_change(asked.change, asked.trial * os::millisecond);
    std::unique_ptr<trial> tried;
    nlohmann::json failures;
    if (leads && asked.trial != 0) {
      failures = recent_failures(asked.trial, leads);
      tried = std::make_unique<trial>(asked, workers());
    }
    std::string outcome;
    try {
      outcome = change_here(asked, from, leads);
    } catch (const std::runtime_error&) {
      repair_set::of_process().end_change(asked.change, false);
      throw;
    }
    try {
      outcome += pass_on(asked, from);
    } catch (const std::runtime_error&) {
      if (leads) end_change(asked.change, false);
      throw;
    }
    if (tried) return outcome + begin_trial(std::move(tried), failures);
    if (leads) end_change(asked.change, true);
    return outcome;
  }

  [[nodiscard]] nlohmann::json serve(control_request asked, const asker& from) {
    if (asked.command == "status") return status(asked);
    if (from.is_parent && asked.command == "failures") return recent_failures(asked.window);
    if (!from.is_parent || (asked.command != "keep" && asked.command != "undo"))
      return change(std::move(asked), from);
    end_change(asked.change, asked.command == "keep");
    return "done";
  }

  [[nodiscard]] bool is_on_trial() const { return trial_ && trial_->is == trial::state::running; }

  // Returns whether it needs the clock. Otherwise `wake` is called once it does.
  bool catch_up(void (*wake)()) {
    if (is_on_trial()) {
      (void)recent_failures(0);
      trial_->judge();
      if (!is_on_trial()) end_trial();
    }
    return history_.catch_up(wake);
  }

 private:
  static constexpr time_t worker_patience = 10;

  // Returns what to add to the outcome. A worker that is forked from now on has the change already.
  [[nodiscard]] std::string pass_on(const control_request& asked, const asker& from) const {
    std::size_t reached = 0;
    for (const std::shared_ptr<worker>& each : workers()) {
      try {
        reached += each->ask(asked, worker_patience).has_value() ? 1U : 0U;
      } catch (const std::runtime_error& error) {
        if (asked.is_dry_run) refuse("worker {} would refuse: {}", each->number(), error.what());
        log("refusal", asked.name,
            fmt::format("was taken back everywhere, because of worker {}", each->number()), from.who);
        refuse("worker {} refused, so all went back: {}", each->number(), error.what());
      }
    }
    if (reached == 0) return "";
    return fmt::format("{} the same in {} worker{}", asked.is_dry_run ? ". The checks gave" : ", and",
                       reached, reached == 1 ? "" : "s");
  }

  [[nodiscard]] std::string dry_run(const control_request& asked, const asker& from) const {
    if (!asked.command.starts_with("apply") && asked.command != "upgrade")
      refuse("only apply and upgrade have a dry run");
    if (is_on_trial()) refuse("another change is on trial. Wait for that to end, or revert it");
    const std::string outcome = change_here(asked, from, !from.is_parent);
    return outcome + pass_on(asked, from);
  }

  // Calls and failed calls by library, here and in the workers, in the last `window` milliseconds. It
  // brings the totals up to date too. Only the process that `leads` adds the workers that have ended.
  [[nodiscard]] nlohmann::json recent_failures(std::int64_t window, bool leads = false) const {
    process_totals& totals = process_totals::of_process();
    totals.add_own_calls();
    std::map<std::string, std::array<std::uint64_t, 2>> sums;
    const auto add = [&](const std::string& name, std::array<std::uint64_t, 2> more) {
      sums[name] = {sums[name][0] + more[0], sums[name][1] + more[1]};
    };
    for (const library* each : wrapped_libraries()) {
      const calls_and_failures own = history_.lately(each->name, window * os::millisecond);
      const calls_and_failures ended =
          totals.of_ended_workers(each->name, leads ? window * os::millisecond : 0);
      for (const char* name : {each->name, ""})
        add(name, {own.calls + ended.calls, own.failed + ended.failed});
    }
    for (const std::shared_ptr<worker>& each : workers()) {
      try {
        for (const auto& [name, more] : each->ask({.command = "failures", .window = window}, 1)
                                            .value_or(nlohmann::json::object())
                                            .get<decltype(sums)>())
          add(name, more);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its failures are in the totals
      }
    }
    return sums;
  }

  // Returns what to add to the outcome.
  std::string begin_trial(std::unique_ptr<trial> tried, const nlohmann::json& failures) {
    const repair_pointer changed = repair_set::of_process().named(tried->name);
    const library* owner = changed != nullptr ? changed->owner : nullptr;
    const std::string name = owner != nullptr ? owner->name : "";
    const auto before = failures.value(name, std::array<std::uint64_t, 2>{});
    trial_ = std::move(tried);
    trial_->begin(name, {before[0], before[1]});
    const bool survives = owner != nullptr && owner->is_described && owner->compartment.fails_calls();
    if (survives || std::ranges::any_of(workers(), &worker::is_alive)) return "";
    return fmt::format("; warning: {}, and this process has no workers, so it cannot survive a bad patch",
                       owner != nullptr && owner->is_described && owner->compartment.is_protected()
                           ? "the mode is abort"
                           : "no call of that code can fail");
  }

  std::string end_trial() {
    const bool is_kept = trial_->is == trial::state::kept;
    end_change(trial_->change, is_kept);
    return log("change", trial_->name,
               fmt::format("{} after its trial: {}", is_kept ? "kept" : "reverted", trial_->reason),
               "the trial");
  }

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
    // The workers first, so that the totals have their calls.
    nlohmann::json listed = nlohmann::json::array();
    for (const std::shared_ptr<worker>& each : workers()) {
      try {
        std::optional<nlohmann::json> answer = !asked.is_alone ? each->ask(asked, 2) : std::nullopt;
        if (answer) listed.emplace_back(std::move(*answer))["pid"] = each->number();
      } catch (const std::runtime_error& error) {
        listed.push_back({{"pid", each->number()}, {"error", error.what()}});
      }
    }
    nlohmann::json status = process_status();
    status.update({{"signatures_required", !setup_.trusted_keys.empty()},
                   {"workers", listed},
                   {"trial", trial_ ? trial_->as_json() : nlohmann::json()}});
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
      order.is_dry_run = asked.is_dry_run;
      order.must_be_in_force = asked.must_be_in_force;
      order.path = asked.path;
      if (asked.deadline >= 0) order.deadline = asked.deadline * os::millisecond;
      if (type == repair_order::file_type::variants) add_manifest(order, asked.selective);
      const std::string outcome = repair_set::of_process().apply(std::move(order));
      return log(asked.is_dry_run ? "dry_run" : "change", asked.name,
                 outcome + repair_set::of_process().caveat_for(asked.name), from.who, sha256);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error{log(
          asked.is_dry_run ? "dry_run" : "refusal", asked.name,
          fmt::format("{}refused: {}", asked.is_dry_run ? "would be " : "", error.what()), from.who, sha256)};
    }
  }

  static std::string revert(const std::string& name, const std::string& who) {
    check_patch_name(name);
    try {
      return log("change", name, "reverted", who, repair_set::of_process().revert(name)->sha256);
    } catch (const std::runtime_error& error) {
      log("refusal", name, fmt::format("was not reverted: {}", error.what()), who);
      refuse("cannot revert {:?}: {}", name, error.what());
    }
  }

  static std::string switch_backend(const control_request& asked, const std::string& who) {
    try {
      return log_line("change", "", repair_set::of_process().switch_backend(asked.library, asked.name), who);
    } catch (const std::runtime_error& error) {
      log_line("refusal", "", fmt::format("a change of back end was refused: {}", error.what()), who);
      refuse("cannot change the back end: {}", error.what());
    }
  }

  // Returns the message.
  static std::string log(const char* kind, const std::string& name, const std::string& outcome,
                         const std::string& who, const std::string& sha256 = "") {
    return log_line(kind, name, fmt::format("{:?} {}", name, outcome), who, sha256);
  }

  static std::string log_line(const char* kind, const std::string& name, std::string message,
                              const std::string& who, const std::string& sha256 = "") {
    const os::log_event event{kind};
    if (!name.empty()) event.add_field("name", name);
    event.add_field("for", who);
    if (!sha256.empty()) event.add_field("sha256", sha256);
    os::say("{} (for {}{}{})", message.substr(0, 700), who, sha256.empty() ? "" : "; sha256 ", sha256);
    return message;
  }

  setup setup_;
  std::unique_ptr<trial> trial_;
  failure_history history_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
