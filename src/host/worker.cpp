#include <dlfcn.h>
#include <sys/mman.h>

#include <csetjmp>
#include <cstring>

#include "host.hpp"
// The stubs end in compart_dispatch_callback.
#include <compart/arch/x86_64/callback_stubs.hpp>
#include <compart/arch/x86_64/fiber.hpp>
#include <compart/arch/x86_64/float_mode.hpp>

namespace compart::detail::host {

namespace {
std::atomic<bool> may_be_saved[arch::callback_stub_count];
}  // namespace

struct worker::open_call {
  std::jmp_buf way_out;
  pthread_t thread;
  open_call* outer;
  word number;
};

worker::worker(wire::channel& link) : link_{link} {}

void worker::receive(wire::message& into) {
  if (link_.may_spin.load(std::memory_order_relaxed)) spinner_.spin(link_.to_helper, seen_);
  if (const wire::crowd found = spinner_.take_crowd(); found != wire::crowd::none) link_.crowd_found = found;
  while (!link_.to_helper.has_news(seen_)) link_.to_helper.sleep(seen_, 0);
  link_.to_helper.take(seen_, into);
}

void worker::post(wire::message& said) {
  said.detail = raised_.load(std::memory_order_relaxed) != 0 ? raised_.exchange(0) : 0;
  if (const int core = sched_getcpu(); link_.core.load(std::memory_order_relaxed) != core) link_.core = core;
  link_.to_application.post(said);
}

void worker::carry_out(wire::message& request) {
  open_call call;
  call.thread = pthread_self();
  call.outer = innermost_;
  call.number = wire::number_of_request(seen_);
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

bool worker::has_overflowed_stack(word address) const {
  return pthread_equal(thread_, pthread_self()) != 0 &&
         running_->top - address < running_->size + wire::worker_stack_guard;
}

worker::stack& worker::stack_waiting_for(word number) {
  for (stack* each = &own_stack_; each != nullptr; each = each->next) {
    if (each != running_ && each->waiting != nullptr && each->waiting->number == number) return *each;
  }
  give_up(
      "the application's fibers ended their calls out of turn, which neither variants nor a library's own "
      "threads can follow");
}

worker::stack& worker::idle_stack() {
  std::size_t count = 0;
  stack* last = nullptr;
  for (stack* each = &own_stack_; each != nullptr; each = each->next, ++count) {
    if (each != running_ && each->waiting == nullptr) return *each;
    last = each;
  }
  // They count against the memory limit, and only fibers need many.
  const std::size_t size =
      count < 3 ? std::max(own_stack_.size, std::size_t{2} << 20) : std::size_t{256} << 10;
  void* pages = mmap(nullptr, size + wire::worker_stack_guard, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  const word bottom = reinterpret_cast<word>(pages) + wire::worker_stack_guard;
  if (pages == MAP_FAILED || mprotect(reinterpret_cast<void*>(bottom), size, PROT_READ | PROT_WRITE) != 0)
    give_up("it has no room for another call's stack. Raise COMPART_MEMORY_LIMIT", errno);
  const word top = bottom + size - 64;
  last->next = new (reinterpret_cast<void*>(top)) stack{top, size};
  last->next->stopped_at = arch::prepare_stack(top, [] {
    wire::message first = current->handed_;
    current->serve_until_answered(first, nullptr);
  });
  return *last->next;
}

void worker::hand_to(stack& next, wire::message& message) {
  handed_ = message;
  stack& self = *std::exchange(running_, &next);
  self.waiting = innermost_.exchange(next.waiting, std::memory_order_relaxed);
  arch::compart_switch_stacks(&self.stopped_at, next.stopped_at);
  message = handed_;
}

void worker::serve_until_answered(wire::message& message, const open_call* own) {
  // A sanitizer would take another stack for damage.
  const bool can_switch = !shared->is_variant && pthread_equal(thread_, pthread_self()) != 0;
  for (;;) {
    if (message.says == wire::verb::answer || message.says == wire::verb::unwind) {
      if (own != nullptr && (message.detail == 0 || message.detail == own->number)) return;
      hand_to(stack_waiting_for(can_switch ? message.detail : 0), message);
    } else if (message.says == wire::verb::call && own != nullptr && can_switch) {
      hand_to(idle_stack(), message);
    } else if (message.says == wire::verb::service &&
               message.subject == static_cast<word>(wire::service::renew_worker)) {
      _longjmp(end_of_thread_, 1);
    } else {
      carry_out(message);
      receive(message);
    }
  }
}

void worker::serve() {
  const auto index = static_cast<std::size_t>(&link_ - shared->channels);
  current = this;
  thread_ = pthread_self();
  link_.thread = gettid();
  own_stack_ = {reinterpret_cast<word>(__builtin_frame_address(0)), stack_size_of_channel[index]};
  set_library_running(false);
  prepare_thread_for_signals();
  if (_setjmp(end_of_thread_) == 0) {
    wire::message message{wire::verb::returned, 2, 0, 0, 0, {}};
    if (is_renewed_) post(message);
    receive(message);
    serve_until_answered(message, nullptr);
  }

  // The application's thread may have ended with calls open.
  while (pthread_mutex_unlock(&floor_) == 0) {
  }
  for (stack* each = own_stack_.next; each != nullptr;) {
    const std::size_t size = each->size + wire::worker_stack_guard;
    munmap(reinterpret_cast<void*>(std::exchange(each, each->next)->top + 64 - size), size);
  }
  release_signal_stack();
  innermost_ = nullptr;
  running_ = &own_stack_;
  is_renewed_ = true;
  current = nullptr;
  if (const int error = start_thread_for(*this, own_stack_.size); error != 0)
    give_up("it cannot start another thread", error);
}

int start_thread_for(worker& served, std::size_t stack_size) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_size);
  pthread_attr_setguardsize(&attributes, wire::worker_stack_guard);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread{};
  const int error = pthread_create(
      &thread, &attributes,
      [](void* pointer) -> void* { return static_cast<worker*>(pointer)->serve(), nullptr; }, &served);
  pthread_attr_destroy(&attributes);
  return error;
}

word worker::ask(wire::message& question) {
  question.error_number = errno;
  const bool was_running = set_library_running(false);
  pthread_mutex_lock(&floor_);
  if (innermost_ == nullptr)
    give_up("a thread of its own needed the application after the call that started it had returned");
  open_call& call = *innermost_;
  post(question);
  receive(question);
  serve_until_answered(question, &call);
  pthread_mutex_unlock(&floor_);
  set_library_running(was_running && question.says == wire::verb::answer);
  errno = question.error_number;
  if (question.says == wire::verb::answer) return question.values[0];
  if (pthread_equal(call.thread, pthread_self()) == 0)
    give_up("the application left a callback of the library's own thread by a jump or an exception");
  _longjmp(call.way_out, 1);
}

bool worker::save_callback(std::size_t stub, const arch::incoming_arguments& incoming) {
  wire::saved_callbacks& saved = link_.saved;
  if (!may_be_saved[stub] || link_.has_own_threads || saved.count == wire::saved_callbacks::most)
    return false;
  saved.all[saved.count].stub = stub;
  std::copy_n(incoming.integers, wire::saved_callbacks::most_arguments, saved.all[saved.count++].values);
  return true;
}

void worker::prepare_for_own_thread() {
  if (link_.has_own_threads.exchange(true) || !link_.is_on_one_core) return;
  wire::message question{wire::verb::system_call, 0, 0, wire::empty_call, 0, {}};
  ask(question);
}

void worker::announce_death() { link_.to_application.post({wire::verb::died, 0, 0, 0, 0, {}}); }

extern "C" [[gnu::used]] void compart_dispatch_callback(std::size_t stub,
                                                        const arch::incoming_arguments* incoming,
                                                        arch::result_registers* result) {
  if (worker::current == nullptr) give_up("it called back from a thread that no call started");
  if (worker::current->save_callback(stub, *incoming)) return;
  wire::message question = wire::question_for_callback(stub, *incoming);
  worker::current->ask(question);
  if (question.subject == (stub | wire::may_be_saved)) may_be_saved[stub] = true;
  *result = wire::result_in(question);
  if (question.count > 1)
    arch::float_mode{}.set_rounding(static_cast<std::uint8_t>(question.values[question.count - 1]));
}

}  // namespace compart::detail::host
