#pragma once

#include <fmt/ranges.h>
#include <sys/inotify.h>

#include <filesystem>
#include <map>

#include <compart/control/commands.hpp>
#include <compart/control/requests.hpp>
#include <compart/live/kept_descriptor.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Keeps the patches and upgrades in force the same as those in a folder. Any event leads to a look at the
// whole folder, so an overflowed queue, a signature that comes late and Kubernetes' swap of a symlink need no
// cases of their own.
class watched_folder {
 public:
  watched_folder(const anchored_path& place, control_commands& commands)
      : place_{place}, commands_{commands} {
    open_events();
    if (!events_.is_open() || !watch(place_.get()))
      refuse("cannot watch the folder {:?}: {}", place_.get().string(), last_error());
    if (!place_.is_as_meant())
      refuse("the process has changed its root, so the watched folder is out of reach");
    is_lost_ = false;
    synchronise();
  }

  void open_events() {
    if (events_.is_open()) return;
    events_ = kept_descriptor{inotify_init1(IN_CLOEXEC | IN_NONBLOCK)};
    is_lost_ = true;
  }
  void close_events() { events_ = {}; }

  [[nodiscard]] int descriptor() const { return events_.get(); }

  // No event comes while the folder itself is gone, or when a key is added for a file that was refused.
  [[nodiscard]] bool needs_clock() const {
    return is_lost_ || std::ranges::any_of(seen_, [](const auto& each) { return each.second.was_refused; });
  }
  [[nodiscard]] bool is_behind() const { return is_lost_ || (needs_clock() && present_keys() != keys_); }

  void catch_up() {
    char discarded[4096];
    while (read(events_.get(), discarded, sizeof discarded) > 0) {
    }
    is_lost_ = !place_.is_as_meant() || !watch(place_.get());
    if (!is_lost_) synchronise();
  }

 private:
  struct found_repair {
    std::string file, command;
  };

  [[nodiscard]] bool watch(const std::filesystem::path& folder) const {
    constexpr std::uint32_t changes =
        IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF;
    return inotify_add_watch(events_.get(), folder.c_str(), changes | IN_ONLYDIR) >= 0;
  }

  // Empty if it is no repair. Folders of variants are watched too.
  [[nodiscard]] std::string command_for(const std::filesystem::path& path) const {
    const std::string file = path.filename();
    if (std::error_code error; !file.starts_with('.') && std::filesystem::is_directory(path, error)) {
      const bool is_readable = watch(path);
      return is_readable && !files_of_variants(path).empty() ? "harden" : "";
    }
    return is_shared_object_name(file)                       ? "apply-object"
           : file.ends_with(".py") && !file.starts_with('.') ? "apply-python"
                                                             : "";
  }

  // If they cannot be read, each file's refusal says why.
  [[nodiscard]] std::vector<public_key> present_keys() const try {
    return commands_.trusted_keys();
  } catch (const std::runtime_error&) {
    return {};
  }

  // A folder that cannot be read reverts nothing.
  void synchronise() {
    if (std::vector<public_key> keys = present_keys(); std::exchange(keys_, keys) != keys) {
      for (auto& [name, each] : seen_) {
        if (std::exchange(each.was_refused, false)) each.state.clear();
      }
    }
    std::map<std::string, found_repair> files;
    std::error_code error;
    for (std::filesystem::directory_iterator each{place_.get(), error}, end; !error && each != end;
         each.increment(error)) {
      found_repair found{each->path(), command_for(each->path())};
      if (found.command.empty()) continue;
      found_repair& chosen = files[patch_name_of(each->path().filename().string())];
      // Of libz.so.1.9 and libz.so.1.10, the second.
      if (strverscmp(found.file.c_str(), chosen.file.c_str()) > 0) chosen = std::move(found);
    }
    if (error) return os::say("cannot read the folder {:?}: {}", place_.get().string(), error.message());
    // Before any is reverted, so that a fix that has a new name is never absent.
    set_last_words(files);
    for (const auto& [name, found] : files) consider(name, found);
    std::erase_if(seen_, [&](const auto& each) {
      if (files.contains(each.first)) return false;
      return !each.second.was_applied || !repair_set::of_process().has(each.first) ||
             succeeds({.command = "revert", .name = each.first});
    });
  }

  void set_last_words(const std::map<std::string, found_repair>& files) const {
    std::vector<std::string> names;
    for (const auto& [name, found] : files) names.push_back(fmt::format("{:?}", name));
    decltype(violation_log::last_words) words;
    if (!names.empty()) {
      words.add(
          "this process is crashing, and every start applies {:.200} from the watched folder {:?}. If a "
          "repair is the cause, remove its file.",
          fmt::format("{}", fmt::join(names, ", ")), place_.get().string());
    }
    const key_opened open;
    process().violations->last_words = words;
  }

  // Each state of a file and its signature is tried once with each set of keys, so a bad one is logged once.
  void consider(const std::string& name, const found_repair& found) {
    entry& known = seen_[name];
    control_request asked;
    try {
      asked = with_file({.command = found.command}, found.file);
    } catch (const std::runtime_error& error) {
      if (std::exchange(known.state, error.what()) != error.what()) os::say("{}", error.what());
      return;
    }
    if (std::string state = sha256_of(asked.file) + asked.signature;
        std::exchange(known.state, state) == state)
      return;
    // If its code ends the process, this is the last line of every start.
    os::say("loading {:?} from the watched folder", found.file);
    known.was_refused = !succeeds(std::move(asked));
    known.was_applied |= !known.was_refused;
  }

  // A refusal has been logged, and any earlier version stays in force.
  [[nodiscard]] bool succeeds(control_request asked) const try {
    commands_.change(std::move(asked), {"the watched folder"});
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }

  struct entry {
    std::string state;
    bool was_applied = false, was_refused = false;
  };

  anchored_path place_;
  control_commands& commands_;
  kept_descriptor events_;
  std::map<std::string, entry> seen_;
  std::vector<public_key> keys_;
  bool is_lost_ = false;
};

}  // namespace compart::detail
#pragma GCC visibility pop
