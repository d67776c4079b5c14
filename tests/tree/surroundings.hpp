#pragma once

// What the fragments in the docs take for granted.

#include <openssl/ssl.h>
#include <zlib.h>

#include <string>
#include <string_view>
#include <vector>

#ifndef COMPART_DETAIL_PATCH_FILE
#include <compart/compart.hpp>

namespace surroundings {

struct stream_pool {
  void put(z_stream& stream);
};

extern stream_pool pool;
extern z_stream stream;
extern SSL_CTX* context;
extern std::vector<char> buffer;
extern std::string key, message;
extern std::size_t size;
extern int connection;

std::string ask();
std::string sign(const std::string& key, const std::string& message);
void serve(int connection);
void my_log(std::string_view library, std::string_view function, std::string_view description);

}  // namespace surroundings

using namespace surroundings;
#endif
