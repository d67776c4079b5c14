#include <openssl/core_names.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <compart/openssl.hpp>
#include <compart/safe_thread.hpp>
#include <compart/zlib.hpp>

#include "support/faulty.hpp"
#include "support/sample_text.hpp"
#include "support/test.hpp"

namespace {

// A fresh key in a file. It is made here, so the child that loads it has no other copy.
struct key_file {
  explicit key_file(const std::string& type) : key{type == "RSA" ? EVP_RSA_gen(2048) : EVP_EC_gen("P-256")} {
    save(nullptr);
  }

  void save(const char* passphrase,
            decltype(&PEM_write_PKCS8PrivateKey) write = PEM_write_PKCS8PrivateKey) const {
    std::FILE* file = std::fopen(path.c_str(), "w");
    write(file, key.get(), passphrase != nullptr ? EVP_aes_128_cbc() : nullptr, nullptr, 0, nullptr,
          const_cast<char*>(passphrase));
    REQUIRE(std::fclose(file) == 0);
  }

  // Each line of the PEM text, and each 16 bytes of the secret numbers in both byte orders.
  [[nodiscard]] std::vector<std::string> pieces() const {
    std::vector<std::string> found;
    std::ifstream text{path};
    for (std::string line; std::getline(text, line);) {
      if (line.size() == 64) found.push_back(line);
    }
    for (const char* name : {OSSL_PKEY_PARAM_PRIV_KEY, OSSL_PKEY_PARAM_RSA_D, OSSL_PKEY_PARAM_RSA_FACTOR1,
                             OSSL_PKEY_PARAM_RSA_FACTOR2, OSSL_PKEY_PARAM_RSA_EXPONENT1,
                             OSSL_PKEY_PARAM_RSA_EXPONENT2, OSSL_PKEY_PARAM_RSA_COEFFICIENT1}) {
      BIGNUM* number = nullptr;
      if (EVP_PKEY_get_bn_param(key.get(), name, &number) != 1) continue;
      std::string digits(static_cast<std::size_t>(BN_num_bytes(number)), '\0');
      BN_bn2bin(number, reinterpret_cast<unsigned char*>(digits.data()));
      BN_free(number);
      for (std::size_t start = 0; start + 16 <= digits.size(); ++start) {
        found.push_back(digits.substr(start, 16));
        found.emplace_back(digits.rbegin() + static_cast<long>(start),
                           digits.rbegin() + static_cast<long>(start) + 16);
      }
    }
    return found;
  }

  [[nodiscard]] environment with(environment variables = {}) const {
    variables.push_back("KEY=" + path);
    return variables;
  }

  temporary_folder folder;
  std::string path = folder / "my key.pem";
  compart::private_key key;
};

std::string key_path() { return std::getenv("KEY"); }

bool sign(EVP_PKEY* key) {
  unsigned char digest[32] = {}, signature[256];
  std::size_t size = sizeof signature;
  EVP_PKEY_CTX* context = EVP_PKEY_CTX_new(key, nullptr);
  const bool made = EVP_PKEY_sign_init(context) == 1 &&
                    EVP_PKEY_sign(context, signature, &size, digest, sizeof digest) == 1;
  EVP_PKEY_CTX_free(context);
  return made;
}

void dump_memory() {
  const int file = open((key_path() + ".dump").c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  EXPECT(faulty_dump_memory(file) > 1'000'000);
}

void load_sign_and_dump() {
  const compart::private_key key = compart::load_private_key(key_path());
  EXPECT(compart::run_on_safe_stack([&] { return sign(key.get()); }));
  dump_memory();
}

void load_with_stdio_and_dump() {
  compart::keep_openssl_in_safe();
  std::FILE* file = std::fopen(key_path().c_str(), "r");
  const compart::private_key key{PEM_read_PrivateKey(file, nullptr, nullptr, nullptr)};
  dump_memory();
}

std::size_t pieces_found(const key_file& secret_key, void (*body)(), const environment& variables = {}) {
  check_passed(in_child(body, secret_key.with(variables)));
  const std::string dump = file_content(secret_key.path + ".dump");
  // One pass, since there are thousands of pieces.
  const std::vector<std::string> pieces = secret_key.pieces();
  std::vector<std::vector<const std::string*>> by_start(1 << 16);
  const auto start_of = [](const char* text) {
    return static_cast<unsigned char>(text[0]) * 256U + static_cast<unsigned char>(text[1]);
  };
  for (const std::string& piece : pieces) by_start[start_of(piece.data())].push_back(&piece);
  std::size_t count = 0;
  for (std::size_t place = 0; place + 64 <= dump.size(); ++place) {
    for (const std::string* piece : by_start[start_of(&dump[place])])
      count += std::memcmp(&dump[place], piece->data(), piece->size()) == 0 ? 1U : 0U;
  }
  return count;
}

void print_load_result() {
  try {
    const char* passphrase = std::getenv("PASSPHRASE");
    const compart::private_key key =
        compart::load_private_key(key_path(), passphrase != nullptr ? passphrase : "");
    fmt::print("{}",
               compart::is_safe(key.get()) && ERR_peek_error() == 0 && sign(key.get()) ? "signed" : "broken");
  } catch (const std::exception& error) {
    fmt::print("{}", error.what());
  }
}

SSL_CTX* make_server_context() {
  const compart::private_key key = compart::load_private_key(key_path());
  X509* certificate = X509_new();
  X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
  X509_gmtime_adj(X509_getm_notAfter(certificate), 3'600);
  SSL_CTX* context = SSL_CTX_new(TLS_method());
  EXPECT(X509_set_pubkey(certificate, key.get()) == 1 && X509_sign(certificate, key.get(), EVP_sha256()) > 0);
  EXPECT(SSL_CTX_use_certificate(context, certificate) == 1 &&
         SSL_CTX_use_PrivateKey(context, key.get()) == 1);
  X509_free(certificate);
  return context;
}

// The client sends compressed text, and the server answers with the checksum of what it inflates.
void converse(SSL_CTX* context, int socket, bool is_server) {
  const bytes text = sample_text(8'000, 1);
  SSL* session = SSL_new(context);
  EXPECT(compart::is_safe(session) && SSL_set_fd(session, socket) == 1 &&
         (is_server ? SSL_accept : SSL_connect)(session) == 1);
  for (int round = 0; round < 5; ++round) {
    Bytef packed[9'000], restored[8'000];
    uLongf size = sizeof restored, checksum = 0;
    if (is_server) {
      const int received = SSL_read(session, packed, sizeof packed);
      EXPECT(received > 0 && uncompress(restored, &size, packed, static_cast<uLong>(received)) == Z_OK);
      checksum = crc32_z(0, restored, size);
      EXPECT(faulty_peek(number_of(SSL_get_privatekey(session))) == -1 &&
             SSL_write(session, &checksum, sizeof checksum) > 0);
    } else {
      EXPECT(compress(packed, &size, text.data(), text.size()) == Z_OK &&
             SSL_write(session, packed, static_cast<int>(size)) > 0);
      EXPECT(SSL_read(session, &checksum, sizeof checksum) > 0 &&
             checksum == crc32_z(0, text.data(), text.size()));
    }
  }
  SSL_free(session);
  close(socket);
}

void serve_tls_on_threads() {
  SSL_CTX* context = make_server_context();
  std::vector<std::jthread> clients(16);
  for (std::jthread& client : clients) {
    client = std::jthread{[context] {
      for (int connection = 0; connection < 20; ++connection) {
        int ends[2];
        EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
        const compart::safe_thread server{converse, context, ends[0], true};
        converse(context, ends[1], false);
      }
    }};
  }
  clients.clear();
  EXPECT(SSL_CTX_sess_accept_good(context) == 320 && compart::stats().violations == 1'600);
  SSL_CTX_free(context);
}

}  // namespace

TEST_CASE("no piece of a private key is left where a library can read it", "[in_process]") {
  const key_file secret_key{GENERATE("RSA", "EC")};
  CHECK(pieces_found(secret_key, load_sign_and_dump, unprotected) > 0);
  CHECK(pieces_found(secret_key, load_with_stdio_and_dump) > 0);
  CHECK(pieces_found(secret_key, load_sign_and_dump) == 0);
}

TEST_CASE("a key file loads however it was saved") {
  const key_file secret_key{"EC"};
  const std::string pem = file_content(secret_key.path);
  std::string with_crlf;
  for (const char character : pem) with_crlf += character == '\n' ? "\r\n" : std::string{character};
  std::string der(static_cast<std::size_t>(i2d_PrivateKey(secret_key.key.get(), nullptr)), '\0');
  auto* next = reinterpret_cast<unsigned char*>(der.data());
  i2d_PrivateKey(secret_key.key.get(), &next);
  for (const std::string& content :
       {"\xEF\xBB\xBF" + with_crlf + "\r\n", pem.substr(0, pem.size() - 1), der,
        "A note\n-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n" + pem}) {
    std::ofstream{secret_key.path, std::ios::binary} << content;
    CHECK(in_child(print_load_result, secret_key.with()).output == "signed");
  }
  for (const auto write : {PEM_write_PKCS8PrivateKey, i2d_PKCS8PrivateKey_fp}) {
    secret_key.save("open sesame", write);
    CHECK(in_child(print_load_result, secret_key.with({"PASSPHRASE=open sesame"})).output == "signed");
    CHECK(in_child(print_load_result, secret_key.with({"PASSPHRASE=wrong"}))
              .says("does not open with the passphrase"));
    CHECK(in_child(print_load_result, secret_key.with())
              .says("my key.pem is encrypted, and no passphrase was given"));
  }
}

TEST_CASE("a bad key file is an error that names the cause") {
  CHECK(in_child(print_load_result, {"KEY=/no/such/file"})
            .says("cannot read the key file /no/such/file: No such file"));
  CHECK(in_child(print_load_result, {"KEY=/"}).says("Is a directory"));
  CHECK(in_child(print_load_result, {"KEY=/dev/zero"}).says("is larger than 1 MiB"));
  CHECK(in_child(print_load_result, {"KEY=/dev/null"}).says("holds no private key"));
  CHECK(in_child(print_load_result, {"KEY=" SOURCE_DIR "/README.md"}).says("holds no private key"));
}

TEST_CASE("OpenSSL's memory cannot move to SAFE once it has been used") {
  check_aborted(in_child([] {
                  BN_free(BN_new());
                  compart::keep_openssl_in_safe();
                }),
                "OpenSSL has been used already");
}

TEST_CASE("threaded TLS with OpenSSL in SAFE holds under load on pkey, and is refused on mprotect",
          "[in_process]") {
  const key_file secret_key{"EC"};
  const ending end = in_child(serve_tls_on_threads, secret_key.with(failing));
  if (compart::backend_name() == "pkey") return check_passed(end);
  check_aborted(
      end, "with OpenSSL in SAFE, the mprotect back end serves one application thread and refuses a second");
}
