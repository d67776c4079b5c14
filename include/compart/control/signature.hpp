#pragma once

#include <fmt/chrono.h>

#include <ctime>
#include <nlohmann/json.hpp>

#include <compart/control/fields.hpp>
#include <compart/control/keys.hpp>

// A signature file is JSON that says what was signed, so that a refusal can name what differs.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constexpr std::size_t largest_signature = std::size_t{4} << 10;

struct signed_claim {
  std::string name, sha256;
  std::int64_t expires = 0;  // in seconds since 1970; zero for never

  [[nodiscard]] std::string message() const {
    return fmt::format("compart-signature-1\n{}\n{}\n{}", sha256, expires, name);
  }
};

inline std::string make_signature_file(const signed_claim& claim, const key_pair& key) {
  const std::string message = claim.message();
  std::array<unsigned char, crypto_sign_BYTES> signature;
  crypto_sign_detached(signature.data(), nullptr, reinterpret_cast<const unsigned char*>(message.data()),
                       message.size(), key.secret.data());
  return nlohmann::json{{"format", 1},
                        {"name", claim.name},
                        {"sha256", claim.sha256},
                        {"expires", claim.expires},
                        {"key", to_hex(key.open)},
                        {"signature", to_hex(signature)}}
             .dump(2) +
         "\n";
}

inline void check_signature(std::string_view file, const std::string& name, const std::string& sha256,
                            const std::vector<public_key>& trusted) {
  signed_claim claim;
  public_key key;
  std::array<unsigned char, crypto_sign_BYTES> signature;
  try {
    const auto fields = parse_fields(file);
    if (fields.at("format").get<std::int64_t>() != 1)
      refuse("its signature has a format that this process does not read. Use a newer compart");
    claim = {fields.at("name"), fields.at("sha256"), fields.at("expires")};
    if (!from_hex(fields.at("key").get<std::string>(), key) ||
        !from_hex(fields.at("signature").get<std::string>(), signature)) {
      refuse("its signature file is damaged");
    }
  } catch (const nlohmann::json::exception&) {
    refuse("its signature file is damaged");
  }
  if (std::ranges::find(trusted, key) == trusted.end())
    refuse("it is signed with the key {}, which is not trusted", to_hex(key));
  const std::string message = claim.message();
  if (crypto_sign_verify_detached(signature.data(), reinterpret_cast<const unsigned char*>(message.data()),
                                  message.size(), key.data()) != 0) {
    refuse("its signature is not genuine");
  }
  if (claim.sha256 != sha256) refuse("it has changed since it was signed, or is not whole yet");
  if (claim.name != name) refuse("it was signed under the name {:?}", claim.name);
  if (claim.expires != 0 && std::time(nullptr) >= claim.expires)
    refuse("its signature expired at {:%F %T} UTC", fmt::gmtime(claim.expires));
}

}  // namespace compart::detail
#pragma GCC visibility pop
