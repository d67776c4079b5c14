// compart-sealed: the program that a sealed compartment runs. Its threads are not the kernel's. Each stops as
// soon as it has started, and a thread of the application then makes calls with its thread-local data.

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/auxv.h>

#include <compart/arch/x86_64/callback_stubs.hpp>
#include <cstdio>
#include <cstdlib>

#include "host/library_side.hpp"
#include "x86_64/unwinding.hpp"

namespace compart::detail::host {
namespace {

wire::guest_order order;

word serve(wire::service asked, word a, word b);

void* wait_for_end(void* /*unused*/) {
  const wire::guest_greeting greeting{reinterpret_cast<word>(&errno), reinterpret_cast<word>(serve),
                                      arch::callback_stub(0), reinterpret_cast<word>(compart_call_library)};
  wire::message ready{wire::verb::returned, sizeof greeting / sizeof(word), 0, 0, 0, {}};
  std::memcpy(ready.values, &greeting, sizeof greeting);
  order.ask(&ready);
  return nullptr;
}

// Calls have stacks of their own, so this one is for thread-local data and its destructors. The spawner's is
// not the C library's, which would use it again in a forked child.
int start_thread(wire::worker_kind kind) {
  constexpr std::size_t stack_size = std::size_t{256} << 10;
  alignas(arch::page_size) static std::byte spawners_stack[stack_size];
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  kind == wire::worker_kind::spawner ? pthread_attr_setstack(&attributes, spawners_stack, stack_size)
                                     : pthread_attr_setstacksize(&attributes, stack_size);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, wait_for_end, nullptr);
  pthread_attr_destroy(&attributes);
  return error;
}

void describe_stack(wire::backtrace_request& request) {
  compart_call_from(
      &request.registers,
      [](void* pointer) { write_backtrace(static_cast<wire::backtrace_request*>(pointer)->text); }, &request);
}

// For the first thread, which never ends. glibc has no public name for it.
void destroy_thread_locals() {
  if (void* function = dlsym(RTLD_DEFAULT, "__call_tls_dtors")) reinterpret_cast<void (*)()>(function)();
}

word serve(wire::service asked, word a, word b) {
  switch (asked) {
    case wire::service::start_worker:
      return static_cast<word>(start_thread(static_cast<wire::worker_kind>(a)));
    case wire::service::backtrace: return describe_stack(*reinterpret_cast<wire::backtrace_request*>(a)), 0;
    case wire::service::destroy_thread_data: return destroy_thread_locals(), 0;
    // It takes malloc's locks and runs the library's handlers, and waits in its system call for the real one.
    case wire::service::begin_fork: return static_cast<word>(fork());
    case wire::service::run_exit_handlers: std::exit(EXIT_SUCCESS);
    default: return serve_library(asked, a, b);
  }
}

void tune_malloc() {
  // A stream's memory would otherwise go back to the kernel at each end, and be faulted in again.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  // Each of malloc's arenas reserves 64 MiB of the limit.
  mallopt(M_ARENA_MAX, static_cast<int>(std::min<word>(1 + (order.memory_limit >> 29), 16)));
}

}  // namespace

bool is_lent(const void* block) { return reinterpret_cast<word>(block) - order.arena < order.arena_size; }

void give_up(const char* reason, int /*error*/) {
  (void)std::fprintf(stderr, "%s\n", reason);
  std::abort();
}

extern "C" [[gnu::used]] void compart_dispatch_callback(std::size_t stub,
                                                        const arch::incoming_arguments* incoming,
                                                        arch::result_registers* result) {
  wire::message question = wire::question_for_callback(stub, *incoming);
  question.error_number = errno;
  order.ask(&question);
  errno = question.error_number;
  *result = wire::result_in(question);
}

}  // namespace compart::detail::host

int main(int count, char** words) {
  using namespace compart::detail;
  // Only a compartment has no vDSO.
  const auto* given = count == 2 && getauxval(AT_SYSINFO_EHDR) == 0
                          ? reinterpret_cast<const wire::guest_order*>(std::strtoul(words[1], nullptr, 0))
                          : nullptr;
  if (given == nullptr || given->version != wire::version) {
    (void)std::fputs(
        "compart-sealed is started by the sealed back end of the same release of compart, not by hand.\n",
        stderr);
    return 2;
  }
  host::order = *given;
  compart_way_out = given->way_out;
  host::tune_malloc();
  (void)std::setvbuf(stdout, nullptr, _IONBF, 0);
  host::wait_for_end(nullptr);
}
