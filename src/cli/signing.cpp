#include "signing.hpp"

#include <compart/control/requests.hpp>

namespace compart::cli {
namespace {

using detail::refuse;

void write_new(const std::string& path, mode_t mode, const std::string& content) {
  const detail::owned_descriptor file{open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)};
  if (file.is_open() && detail::write_all(file.get(), content) && fsync(file.get()) == 0) return;
  const std::string reason = detail::last_error();
  if (file.is_open()) unlink(path.c_str());
  refuse("cannot write {:?}: {}", path, reason);
}

std::int64_t parse_expiry(const std::string& text) {
  for (const char* format : {"%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ"}) {
    std::tm parts{};
    const char* rest = strptime(text.c_str(), format, &parts);
    if (rest == nullptr || *rest != '\0') continue;
    const int day = parts.tm_mday;
    const std::time_t time = timegm(&parts);
    if (parts.tm_mday != day) break;
    if (time <= std::time(nullptr)) refuse("the expiry {} has passed", text);
    return time;
  }
  refuse("the expiry {:?} is not a date. Write 2031-01-31 or 2031-01-31T12:00:00Z", text);
}

}  // namespace

void generate_key(const std::string& name) {
  detail::start_sodium();
  detail::key_seed seed;
  randombytes_buf(seed.data(), seed.size());
  write_new(name + ".pub", 0644,
            fmt::format("{} {}\n", detail::public_key_word, detail::to_hex(detail::key_pair{seed}.open)));
  try {
    write_new(name + ".key", 0600, fmt::format("{} {}\n", detail::secret_key_word, detail::to_hex(seed)));
  } catch (const std::runtime_error&) {
    unlink((name + ".pub").c_str());
    throw;
  }
  fmt::print("wrote {:?}, which is secret, and {:?}\n", name + ".key", name + ".pub");
}

void sign(const std::string& key_file, const std::string& path, const std::string& expires) {
  const std::string file = detail::named_path(path);
  detail::start_sodium();
  const detail::key_pair key{detail::read_keys(key_file, detail::secret_key_word).front()};
  std::error_code left_to_the_read;
  const bool is_folder = std::filesystem::is_directory(file, left_to_the_read);
  const detail::signed_claim claim{detail::patch_name_of(file),
                                   detail::sha256_of(detail::content_of(file, is_folder)),
                                   expires.empty() ? 0 : parse_expiry(expires)};
  detail::check_patch_name(claim.name);
  // In one step, since a process may be watching the folder.
  const std::string draft = fmt::format("{}.sig.{}", file, getpid());
  write_new(draft, 0644, detail::make_signature_file(claim, key));
  if (rename(draft.c_str(), (file + ".sig").c_str()) != 0) {
    const std::string reason = detail::last_error();
    unlink(draft.c_str());
    refuse("cannot write {:?}: {}", file + ".sig", reason);
  }
  fmt::print("wrote {:?}\n", file + ".sig");
}

}  // namespace compart::cli
