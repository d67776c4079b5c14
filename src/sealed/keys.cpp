// Each library gets a key of its own for as long as there are any.

#include <compart/lock/self_test.hpp>

#include "threads.hpp"

namespace compart::detail::remote::sealed {
namespace {

constinit std::atomic<unsigned> sealing_keys;  // a bit for each

struct key_owner {
  std::string library;
  int key;
};

}  // namespace

bool is_sealing_key(unsigned key) { return key < 32 && (sealing_keys >> key & 1) != 0; }

int key_for(const char* library) {
  static auto& owners = *new std::vector<key_owner>;
  const os::locked lock{sole_mutex<lock_rank::sealed_copies>()};
  if (const auto known = std::ranges::find(owners, library, &key_owner::library); known != owners.end())
    return known->key;
  os::line reason;
  int key = owners.empty() && process().first_sealing_key >= 0 ? process().first_sealing_key
                                                               : allocate_tested_key(reason);
  if (key < 0 && (owners.empty() || process().forbids_weakening)) refuse("{}", reason.c_str());
  if (key < 0) {
    key = owners.back().key;
    os::say("{} shares its key with {}, so each can reach the other's memory: {}.", library,
            owners.back().library, reason.c_str());
  }
  sealing_keys |= 1U << key;
  owners.push_back({library, key});
  return key;
}

}  // namespace compart::detail::remote::sealed
