#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

// The commands that talk to a process's control server. They throw std::runtime_error.

namespace compart::cli {

struct target {
  pid_t process = 0;
  std::string socket;  // empty for the usual one
};

struct upgrade_options {
  std::string library;
  std::vector<std::string> only;
  double deadline_seconds = -1;  // negative for none
  bool selective = false;
};

struct conditions {
  bool is_dry_run = false, must_be_in_force = false;
  double trial_seconds = 0;
};

enum class status_form { text, json, metrics };

void show_status(const target& where, status_form form);
void apply(const target& where, const std::string& file, const conditions& provided);
void upgrade(const target& where, const std::string& file, const upgrade_options& options,
             const conditions& provided);
void harden(const target& where, const std::string& folder, const upgrade_options& options);
void switch_backend(const target& where, const std::string& library, const std::string& backend);
void revert(const target& where, const std::string& name);

}  // namespace compart::cli
