#pragma once

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Does nothing without --safe openssl. Returns whether the program has OpenSSL by now.
bool keep_loaded_openssl_in_safe();

}  // namespace compart::detail
#pragma GCC visibility pop
