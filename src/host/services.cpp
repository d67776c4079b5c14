#include <sys/mman.h>
#include <sys/socket.h>

#include <cstring>
#include <new>

#include "host.hpp"

namespace compart::detail::host {
namespace {

void* pointer(word value) { return reinterpret_cast<void*>(value); }

word receive_descriptor() {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{nullptr, 0, &data, 1, control, sizeof control, 0};
  int received = -1;
  if (recvmsg(wire::descriptors::control, &header, MSG_DONTWAIT) == 1 && CMSG_FIRSTHDR(&header) != nullptr)
    std::memcpy(&received, CMSG_DATA(CMSG_FIRSTHDR(&header)), sizeof received);
  return static_cast<word>(received);
}

word start_worker(word index, std::size_t stack_size) {
  stack_size_of_channel[index] = stack_size;
  void* place = std::malloc(sizeof(worker));
  return static_cast<word>(
      place != nullptr ? start_thread_for(*new (place) worker{shared->channels[index]}, stack_size) : ENOMEM);
}

word result_of(wire::service asked, word a, word b, word c) {
  using enum wire::service;
  switch (asked) {
    case copy:
      if (shared->is_checked) stop_watching(a, c), stop_watching(b, c);
      copy_unchecked(pointer(a), pointer(b), c);
      return 0;
    case inspect: host::inspect(pointer(a), b); return 0;
    case open_pages: return static_cast<word>(mprotect(pointer(a), b, PROT_READ | PROT_WRITE));
    case receive_descriptor: return host::receive_descriptor();
    case start_worker: return host::start_worker(a, b);
    case interrupt:
      return static_cast<word>(tgkill(getpid(), shared->channels[a].thread, wire::interrupt_signal) == 0);
    case edit_code:
      *static_cast<wire::edit_result*>(pointer(b)) =
          host::edit_code(*static_cast<wire::edit_order*>(pointer(a)));
      return 0;
    case try_forbidden_call: return static_cast<word>(socket(AF_UNIX, SOCK_STREAM, 0));
    case set_page_rights: return host::set_page_rights(static_cast<wire::page_order*>(pointer(a)), b);
    default: return serve_library(asked, a, b);
  }
}

}  // namespace

bool is_lent(const void* block) {
  return reinterpret_cast<word>(block) - shared->arena_address() < shared->arena_size;
}

void do_service(wire::message& request) {
  request.values[0] = result_of(static_cast<wire::service>(request.subject), request.values[0],
                                request.values[1], request.values[2]);
}

}  // namespace compart::detail::host
