#include "remote.hpp"

#include <cmath>
#include <compart/control/requests.hpp>
#include <compart/os/sync.hpp>
#include <csignal>

#include "../preload/other_layout.hpp"
#include "asking.hpp"
#include "status_text.hpp"

namespace compart::cli {
namespace {

using detail::refuse;
using nlohmann::json;

json ask(const target& where, const detail::control_request& asked) {
  const std::optional<process_facts> process = process_facts::of(where.process);
  if (!process && kill(where.process, 0) != 0 && errno == ESRCH)
    refuse("there is no process {}", where.process);
  process_facts hidden;
  hidden.id = hidden.own_id = where.process;
  // A script asks as soon as it has started the process, which may not listen yet.
  const detail::os::nanoseconds limit = detail::os::now() + 2 * detail::os::second;
  std::optional<json> answer;
  while (!(answer = ask_process(process.value_or(hidden), where.socket, asked, 30)) &&
         detail::os::now() < limit)
    detail::os::sleep_for(20 * detail::os::millisecond);
  if (!answer) {
    refuse(
        "process {} has no control server at {:?}. It needs a compart::control_server or compart run "
        "--control; if that listens elsewhere, use --socket",
        where.process,
        where.socket.empty() ? detail::default_socket(process.value_or(hidden).own_id) : where.socket);
  }
  return *answer;
}

// The process decides by itself, whatever becomes of this command.
void follow_trial(const target& where, const std::string& name) {
  std::int64_t shown_at = -1;
  for (json first;; detail::os::sleep_for(100 * detail::os::millisecond)) {
    json trial;
    try {
      trial = ask(where, {.command = "status", .is_alone = true}).at("trial");
    } catch (const std::runtime_error& error) {
      refuse("the end of the trial of {:?} is unknown: {}", name, error.what());
    }
    if (first.is_null()) first = trial.at("id");
    if (trial.at("id") != first)
      refuse("the trial of {:?} has ended, and another has begun. See compart status", name);
    if (trial.at("state") == "reverted") refuse("{:?} was reverted: {}", name, text_in(trial, "reason"));
    if (trial.at("state") == "kept") return fmt::print("{:?} is kept: {}\n", name, text_in(trial, "reason"));
    const std::int64_t left = (trial.at("milliseconds_left").get<std::int64_t>() + 999) / 1'000;
    if (std::exchange(shown_at, left) == left || (left > 10 && left % 10 != 0)) continue;
    fmt::print("on trial for {} s more: {} of {} calls have failed\n", left, text_in(trial, "failed_calls"),
               text_in(trial, "calls"));
    (void)std::fflush(stdout);
  }
}

void change(const target& where, const detail::control_request& asked) try {
  fmt::print("{}\n", ask(where, asked).get<std::string>());
  (void)std::fflush(stdout);
  if (asked.trial != 0) follow_trial(where, asked.name);
} catch (const std::runtime_error& error) {
  if (asked.has_conditions() && std::string_view{error.what()}.starts_with("this process has no command")) {
    refuse("process {} is from an earlier release of compart, which has no {}. Nothing was changed",
           where.process,
           asked.is_dry_run   ? "--dry-run"
           : asked.trial != 0 ? "--trial"
                              : "--require-in-force");
  }
  // A program of layout 1 only says to install compart's programs, though they may be there for a later one.
  const bool lacks_helpers =
      std::string_view{error.what()}.find("COMPART_HELPER_DIR") != std::string_view::npos;
  if (!lacks_helpers || detail::layout_of(fmt::format("/proc/{}/exe", where.process).c_str()) != 1) throw;
  refuse("{}. The program was built with an earlier release of compart. {}", error.what(),
         detail::rebuild_or_keep);
}

void send_file(const target& where, detail::control_request asked, const std::string& file,
               const conditions& provided = {}) {
  asked.is_dry_run = provided.is_dry_run;
  // A patch that is skipped would pass any trial.
  asked.must_be_in_force = provided.must_be_in_force || provided.trial_seconds != 0;
  asked.trial = std::llround(provided.trial_seconds * 1'000);
  change(where, detail::with_file(std::move(asked), file));
}

}  // namespace

void show_status(const target& where, status_form form) {
  const json status = ask(where, {.command = "status"});
  if (form == status_form::json) return fmt::print("{}\n", status.dump(2));
  (form == status_form::metrics ? print_metrics : print_status)(where.process, status);
}

void apply(const target& where, const std::string& file, const conditions& provided) {
  send_file(where, {.command = file.ends_with(".py") ? "apply-python" : "apply"}, file, provided);
}

void upgrade(const target& where, const std::string& file, const upgrade_options& options,
             const conditions& provided) {
  const std::int64_t deadline =
      options.deadline_seconds >= 0 ? std::llround(options.deadline_seconds * 1'000) : -1;
  send_file(where,
            {.command = "upgrade", .library = options.library, .only = options.only, .deadline = deadline},
            file, provided);
}

void harden(const target& where, const std::string& folder, const upgrade_options& options) {
  send_file(
      where,
      {.command = "harden", .library = options.library, .only = options.only, .selective = options.selective},
      folder);
}

void switch_backend(const target& where, const std::string& library, const std::string& backend) {
  change(where, {.command = "backend", .name = backend, .library = library});
}

void revert(const target& where, const std::string& name) {
  change(where, {.command = "revert", .name = detail::patch_name_of(detail::named_path(name))});
}

}  // namespace compart::cli
