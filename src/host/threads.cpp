// The helper's threads. It cannot read /proc, so it keeps a list of its own.

#include <dlfcn.h>

#include "host.hpp"
#include "redirect/code_writing.hpp"

namespace compart::detail::host {
namespace {

struct own_threads {
  static constexpr bool can_read_stacks = false;

  static bool for_each(auto visit) {
    std::for_each(all, all + count, visit);
    return true;
  }

  static bool runs(pid_t id) {
    siginfo_t info{};
    info.si_code = SI_QUEUE;
    return syscall(SYS_rt_tgsigqueueinfo, getpid(), id, 0, &info) == 0;
  }

  static activity activity_of(pid_t id) { return runs(id) ? activity::busy : activity::none; }

  // A thread that starts while the others are stopped waits here.
  static void add_this() {
    pthread_mutex_lock(&mutex);
    if (count == capacity) {
      count = static_cast<std::size_t>(
          std::remove_if(all, all + count, [](pid_t each) { return !runs(each); }) - all);
      capacity = 2 * count + 64;
      void* grown = std::realloc(all, capacity * sizeof *all);
      if (grown == nullptr) give_up("it has no memory for another thread");
      all = static_cast<pid_t*>(grown);
    }
    all[count++] = gettid();
    pthread_mutex_unlock(&mutex);
  }

  static inline pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static inline pid_t* all = nullptr;
  static inline std::size_t count = 0, capacity = 0;
};

}  // namespace

wire::edit_result edit_code(const wire::edit_order& order) {
  pthread_mutex_lock(&own_threads::mutex);
  const wire::edit_result result = stop_and_write_edits<own_threads>(order);
  pthread_mutex_unlock(&own_threads::mutex);
  return result;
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
  if (order->parent != nullptr && order->parent->is_in_call()) order->parent->prepare_for_own_thread();
  const int error = create(
      thread, attributes,
      [](void* pointer) {
        const start ordered = *static_cast<start*>(pointer);
        std::free(pointer);
        host::worker::current = ordered.parent;
        host::own_threads::add_this();
        if (host::shared != nullptr && host::shared->is_checked) host::unblock_faults();
        return ordered.run(ordered.argument);
      },
      order);
  if (error != 0) std::free(order);
  return error;
}
