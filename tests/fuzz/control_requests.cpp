// The bytes that a client sends to the control socket, and all in them that is parsed before anything is
// loaded: the name, the signature, and a folder of variants with its manifest.

#include <compart/control/manifest.hpp>
#include <compart/control/protocol.hpp>
#include <compart/control/signature.hpp>

#include "fuzzer.hpp"

using namespace compart::detail;

namespace {

std::optional<control_request> read_in_pieces(std::string_view input, std::size_t piece) {
  request_reader reader;
  bool is_whole = false;
  const bool is_accepted = accepts([&] {
    for (std::size_t done = 0; done < input.size(); done += piece)
      is_whole = reader.add(input.substr(done, piece));
  });
  return is_accepted && is_whole ? std::optional{std::move(reader.request)} : std::nullopt;
}

std::string bytes_of(const control_request& asked) { return asked.first_line() + asked.file; }

// A fuzzer cannot forge a signature, so it is given one for what it claims.
void check_signatures(const control_request& asked) {
  static const key_pair key = (start_sodium(), key_pair{key_seed{}});
  const std::string sha256 = sha256_of(asked.file);
  try {
    check_signature(asked.signature, asked.name + "x", sha256, {key.open});
    require(false, "a signature that the key did not make is refused");
  } catch (const std::runtime_error&) {
  }
  if (asked.deadline < 0) return;
  const signed_claim claim{asked.name, sha256, static_cast<std::int64_t>(asked.change)};
  accepts([&] { check_signature(make_signature_file(claim, key), asked.name, sha256, {key.open}); });
}

void read_variants(const control_request& asked) {
  repair_order order{.bytes = asked.file, .library = asked.library, .only = asked.only};
  add_manifest(order, asked.selective);
  require(variants_in(asked.file).size() <= most_variants, "the number of variants is limited");
}

}  // namespace

void fuzz(std::string_view input) {
  const std::optional<control_request> asked = read_in_pieces(input, input.size());
  const std::optional<control_request> in_pieces = read_in_pieces(input, 1 + input.size() / 7);
  require(asked.has_value() == in_pieces.has_value(), "how the bytes arrive does not decide");
  if (!asked) return;
  const std::string bytes = bytes_of(*asked);
  require(in_pieces && bytes == bytes_of(*in_pieces), "how the bytes arrive changes nothing");
  if (bytes.find('\n') <= largest_request_line) {
    const std::optional<control_request> passed_on = read_in_pieces(bytes, bytes.size());
    require(passed_on && bytes_of(*passed_on) == bytes, "a worker gets the request that its parent got");
  }
  accepts([&] { check_patch_name(asked->name); });
  if (!asked->signature.empty()) check_signatures(*asked);
  if (asked->command == "harden") accepts([&] { read_variants(*asked); });
}
