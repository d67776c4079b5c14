#pragma once

// Keeps OpenSSL's keys out of wrapped libraries' reach. OpenSSL itself is not wrapped: it is trusted.

#include <compart/platform/check.hpp>

#ifdef COMPART_DETAIL_HAS_CXX_NAMES
#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <unistd.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

#include <compart/compart.hpp>
#ifdef COMPART_DETAIL_PROTECTS
#include <compart/run/openssl_hooks.hpp>
#endif

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Whichever module has seen to it.
inline bool openssl_is_in_safe() {
  CRYPTO_malloc_fn allocate = nullptr;
  CRYPTO_get_mem_functions(&allocate, nullptr, nullptr);
  if (allocate == CRYPTO_malloc) return false;
  void* sample = OPENSSL_malloc(1);
  const bool found = is_safe(sample);
  OPENSSL_free(sample);
  return found;
}

// Straight into SAFE: stdio would leave the text in a buffer that it frees.
inline safe_vector<unsigned char> read_key_file(const std::string& path) {
  constexpr std::size_t largest = std::size_t{1} << 20;
  safe_vector<unsigned char> text(largest + 1);
  const safe_access open_for_kernel;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  std::size_t size = 0;
  ssize_t got = file;
  while (file >= 0 && size < text.size() && (got = read(file, &text[size], text.size() - size)) != 0) {
    if (got < 0 && errno != EINTR) break;
    size += static_cast<std::size_t>(std::max<ssize_t>(got, 0));
  }
  const int error = errno;
  if (file >= 0) close(file);
  if (got < 0)
    throw std::system_error{error, std::generic_category(), "compart: cannot read the key file " + path};
  if (size > largest) throw std::runtime_error{"compart: the key file " + path + " is larger than 1 MiB"};
  text.resize(size);
  return text;
}

struct passphrase_request {
  std::string_view passphrase;
  bool asked = false;

  // Never the terminal, which OpenSSL would prompt on.
  static int answer(char* buffer, int capacity, int /*writing*/, void* pointer) {
    auto& request = *static_cast<passphrase_request*>(pointer);
    request.asked = true;
    if (request.passphrase.empty() || request.passphrase.size() > static_cast<std::size_t>(capacity))
      return -1;
    return static_cast<int>(request.passphrase.copy(buffer, request.passphrase.size()));
  }
};

inline EVP_PKEY* parse_key_file(const std::string& path, std::string_view passphrase) {
  const safe_vector<unsigned char> text = read_key_file(path);
  const std::unique_ptr<BIO, decltype(&BIO_free)> source{
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
  if (source == nullptr) throw std::bad_alloc{};
  passphrase_request request{passphrase};
  ERR_set_mark();
  EVP_PKEY* key = PEM_read_bio_PrivateKey(source.get(), nullptr, passphrase_request::answer, &request);
  if (const unsigned char* der = text.data(); key == nullptr)
    key = d2i_AutoPrivateKey(nullptr, &der, static_cast<long>(text.size()));
  if (key == nullptr && BIO_reset(source.get()) == 1)
    key = d2i_PKCS8PrivateKey_bio(source.get(), nullptr, passphrase_request::answer, &request);
  ERR_pop_to_mark();
  if (key != nullptr) return key;
  const char* problem = !request.asked       ? " holds no private key in PEM or DER form"
                        : passphrase.empty() ? " is encrypted, and no passphrase was given"
                                             : " does not open with the passphrase that was given";
  throw std::runtime_error{"compart: the key file " + path + problem};
}

}  // namespace compart::detail
#pragma GCC visibility pop

#pragma GCC visibility push(hidden)
namespace compart {

/// From now on all of OpenSSL's memory is SAFE. Call it before any other use of OpenSSL, or it throws
/// std::logic_error. Under mprotect it throws std::system_error if there is another thread, and refuses new
/// ones.
inline void keep_openssl_in_safe() {
#ifdef COMPART_DETAIL_PROTECTS
  detail::start();
  if (detail::openssl_is_in_safe()) return;
  const auto too_late = [] {
    return std::logic_error{
        "compart: OpenSSL has been used already, so its memory cannot move to SAFE. Call "
        "keep_openssl_in_safe first."};
  };
  // OpenSSL does not notice if it has allocated through someone else's functions.
  CRYPTO_malloc_fn allocate = nullptr;
  CRYPTO_get_mem_functions(&allocate, nullptr, nullptr);
  if (allocate != CRYPTO_malloc || CRYPTO_set_mem_functions(nullptr, nullptr, nullptr) == 0) throw too_late();
  detail::keep_to_one_thread("OpenSSL");
  detail::os::module_containing(&detail::compart_module).pin();
  if (CRYPTO_set_mem_functions(detail::openssl_malloc, detail::openssl_realloc, detail::openssl_free) == 0)
    throw too_late();
#endif
}

struct [[gnu::visibility("default")]] private_key_delete {
  void operator()(EVP_PKEY* key) const noexcept { EVP_PKEY_free(key); }
};

using private_key = std::unique_ptr<EVP_PKEY, private_key_delete>;

/// Reads the first private key in a PEM or DER file, and leaves no copy outside SAFE. It calls
/// keep_openssl_in_safe first. Throws std::runtime_error.
[[nodiscard]] inline private_key load_private_key(const std::string& path, std::string_view passphrase = {}) {
  keep_openssl_in_safe();
  return private_key{run_on_safe_stack([&] { return detail::parse_key_file(path, passphrase); })};
}

}  // namespace compart
#pragma GCC visibility pop
#endif
