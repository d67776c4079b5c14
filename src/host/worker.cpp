#include <dlfcn.h>

#include <csetjmp>
#include <cstring>

#include "host.hpp"
// The stubs end in compart_dispatch_callback.
#include <compart/arch/x86_64/callback_stubs.hpp>

namespace compart::detail::host {

struct worker::open_call {
  std::jmp_buf way_out;
  pthread_t thread;
  open_call* outer;
};

worker::worker(wire::channel& link) : link_{link}, spinner_{shared->has_other_cores} {}

void worker::receive(wire::message& into) {
  if (!spinner_.spin(link_.to_helper, seen_)) {
    while (!link_.to_helper.has_news(seen_)) link_.to_helper.sleep(seen_, 0);
  }
  link_.to_helper.take(seen_, into);
}

void worker::post(wire::message& said) {
  said.detail = raised_.load(std::memory_order_relaxed) != 0 ? raised_.exchange(0) : 0;
  link_.to_application.post(said);
}

void worker::carry_out(wire::message& request) {
  open_call call;
  call.thread = pthread_self();
  call.outer = innermost_;
  innermost_.store(&call, std::memory_order_relaxed);
  link_.calls_begun.store(seen_, std::memory_order_relaxed);
  if (_setjmp(call.way_out) == 0) {
    errno = request.error_number;
    request.says == wire::verb::call ? make_call(request) : do_service(request);
  }
  request.error_number = errno;
  request.says = wire::verb::returned;
  request.count = 2;
  // A thread that the call started may be in a callback still.
  pthread_mutex_lock(&floor_);
  innermost_.store(call.outer, std::memory_order_relaxed);
  post(request);
  pthread_mutex_unlock(&floor_);
}

void worker::serve() {
  current = this;
  thread_of_channel[&link_ - shared->channels] = gettid();
  set_library_running(false);
  prepare_thread_for_signals(stack_size_of_channel[&link_ - shared->channels]);
  for (wire::message request;;) {
    receive(request);
    carry_out(request);
  }
}

word worker::ask(wire::message& question) {
  question.error_number = errno;
  const bool was_running = set_library_running(false);
  pthread_mutex_lock(&floor_);
  if (innermost_ == nullptr)
    give_up("a thread of its own needed the application after the call that started it had returned");
  post(question);
  for (receive(question); question.says == wire::verb::call || question.says == wire::verb::service;
       receive(question))
    carry_out(question);
  open_call& call = *innermost_;
  pthread_mutex_unlock(&floor_);
  set_library_running(was_running && question.says == wire::verb::answer);
  errno = question.error_number;
  if (question.says == wire::verb::answer) return question.values[0];
  if (pthread_equal(call.thread, pthread_self()) == 0)
    give_up("the application left a callback of the library's own thread by a jump or an exception");
  _longjmp(call.way_out, 1);
}

void worker::announce_death() { link_.to_application.post({wire::verb::died, 0, 0, 0, 0, {}}); }

// Only the application knows the callback's type, so it gets all that might be an argument.
extern "C" [[gnu::used]] word compart_dispatch_callback(std::size_t stub,
                                                        const arch::incoming_arguments* incoming) {
  if (worker::current == nullptr) give_up("it called back from a thread that no call started");
  wire::message question{wire::verb::callback, wire::most_values, 0, stub, 0, {}};
  word* next = std::copy(std::begin(incoming->integers), std::end(incoming->integers), question.values);
  next = std::copy(std::begin(incoming->floats), std::end(incoming->floats), next);
  std::copy_n(incoming->on_stack, wire::callback_stack_words, next);
  return worker::current->ask(question);
}

}  // namespace compart::detail::host

// A library's thread speaks through the channel of the call that started it.
extern "C" [[gnu::visibility("default")]] int pthread_create(pthread_t* thread,
                                                             const pthread_attr_t* attributes,
                                                             void* (*run)(void*), void* argument) noexcept {
  namespace host = compart::detail::host;
  struct start {
    void* (*run)(void*);
    void* argument;
    host::worker* parent;
  };
  static const auto create = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  auto* order = static_cast<start*>(std::malloc(sizeof(start)));
  if (order == nullptr) return EAGAIN;
  *order = {run, argument, host::worker::current};
  const int error = create(
      thread, attributes,
      [](void* pointer) {
        const start ordered = *static_cast<start*>(pointer);
        std::free(pointer);
        host::worker::current = ordered.parent;
        return ordered.run(ordered.argument);
      },
      order);
  if (error != 0) std::free(order);
  return error;
}
