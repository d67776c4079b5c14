#include "loading.hpp"

#include <compart/describe/patch_format.hpp>
#include <compart/os/elf_module.hpp>
#include <compart/runtime/process.hpp>
#include <filesystem>

namespace compart::detail::remote {

// Not the limit for calls, which may be too short for a loader or too long for an operator.
loading::loading(std::shared_ptr<helper> other) : conversation{std::move(other), 20 * os::second} {}

void loading::greet() {
  is_loading_ = true;
  peer->greet(*this);
  is_loading_ = false;
}

word loading::load_file(const std::string& path) {
  const block text = copy_of(path);
  is_loading_ = true;
  const word module = ask_for(wire::service::load, text.address.bits);
  is_loading_ = false;
  if (module != 0) return module;
  const word error = ask_for(wire::service::load_error);
  // The loader's paths were read from the same heap.
  forget_reads();
  std::string reason = read_text(error, 4'096);
  if (reason.starts_with(path + ": ")) reason.erase(0, path.size() + 2);
  refuse("it cannot be loaded: {:?}", reason);
}

word loading::load_bytes(const std::string& name, std::string_view bytes) {
  // The loader takes a path that it has seen for the same file.
  static std::atomic<word> loads;
  offered_ = sealed_copy(bytes, name);
  lseek(offered_.get(), 0, SEEK_SET);
  offered_path_ = fmt::format("/compart/{}/{}.so", ++loads, name);
  return load_file(offered_path_);
}

word loading::find(word module, const std::string& symbol) {
  return ask_for(wire::service::find, module, copy_of(symbol).address.bits);
}

void loading::count_calls(word module, call_counts& counts) {
  if (const word place = find(module, call_counts_symbol))
    ask_for(wire::service::store, place, peer->counted.place_for(*this, counts));
}

// Only code, since a helper that loads a patch may have been taken over by then.
owned_descriptor loading::open_for_loader(const std::string& path) const {
  if (path == offered_path_) return owned_descriptor{fcntl(offered_.get(), F_DUPFD_CLOEXEC, 0)};
  // The helper has no environment, so it could not find what the application found through LD_LIBRARY_PATH.
  std::string found = path;
  os::for_each_module([&](const os::elf_module& module) {
    if (!module.is_executable() && os::file_name(module.path()) == os::file_name(path) &&
        *module.path() == '/')
      found = module.path();
  });
  std::error_code error;
  if (!std::filesystem::is_regular_file(found, error)) return owned_descriptor{};
  owned_descriptor file{open(found.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  Elf64_Ehdr header{};
  const bool is_code = pread(file.get(), &header, sizeof header, 0) == sizeof header &&
                       std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type == ET_DYN;
  return is_code || found == "/etc/ld.so.cache" ? std::move(file) : owned_descriptor{};
}

void loading::on_system_call(wire::message& message) {
  if (is_loading_ && message.subject == SYS_openat) {
    owned_descriptor file = open_for_loader(read_text(message.values[1], PATH_MAX));
    if (!file.is_open() && peer->file_rights.opens) return conversation::on_system_call(message);
    message.values[0] = static_cast<word>(file.is_open() && (message.values[2] & O_ACCMODE) == O_RDONLY
                                              ? peer->give_descriptor(*this, std::move(file), 0)
                                              : -ENOENT);
  } else if (is_loading_ && message.subject == SYS_newfstatat) {
    // The loader asks whether a folder exists, and never looks there again if it is told no.
    struct stat folder {};
    folder.st_mode = S_IFDIR;
    write(message.values[2], bytes_in(&folder, sizeof folder));
    message.values[0] = 0;
  } else {
    conversation::on_system_call(message);
  }
}

}  // namespace compart::detail::remote
