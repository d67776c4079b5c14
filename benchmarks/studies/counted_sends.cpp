// memcached sends each answer with sendmsg.

#include <sys/socket.h>

#include <compart/patch.hpp>
#include <cstdio>

COMPART_PATCH_IMPORT(sendmsg, [](auto next, int socket, const msghdr* message, int flags) {
  static thread_local unsigned long count = 0;
  if (++count % 10'000 == 0) (void)std::fprintf(stderr, "a thread has sent %lu answers\n", count);
  return next(socket, message, flags);
});
