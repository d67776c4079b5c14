// Replaces one of nginx's own functions, so that it no longer tells when a file was changed.

#include <compart/patch.hpp>
#include <ctime>

extern "C" unsigned char* ngx_http_time(unsigned char* text, std::time_t time);

COMPART_PATCH_BUILD_ID(NGINX_BUILD_ID);
COMPART_PATCH_SYMBOL(ngx_http_time,
                     [](auto next, unsigned char* text, std::time_t /*time*/) { return next(text, 0); });
