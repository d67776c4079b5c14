// Has a library change one byte of this program's writable data, for each byte in turn, and then go for SAFE.
// Nearly all of that data is compart's. Prints how the attempts ended.

#include <link.h>
#include <sys/wait.h>

#include <vector>

#include "support/faulty.hpp"

namespace {

using compart::detail::address_range;

enum ending : std::uint8_t { kept_out = 10, got_in };

struct writable_data {
  address_range globals, thread_locals;
};

writable_data data_of_program() {
  writable_data found;
  dl_iterate_phdr(
      [](dl_phdr_info* self, std::size_t, void* pointer) {
        auto& data = *static_cast<writable_data*>(pointer);
        for (const Elf64_Phdr& each : std::span{self->dlpi_phdr, self->dlpi_phnum}) {
          if (each.p_type == PT_LOAD && (each.p_flags & PF_W) != 0)
            data.globals = {self->dlpi_addr + each.p_vaddr, each.p_memsz};
          if (each.p_type == PT_TLS)
            data.thread_locals = {compart::detail::address_of(self->dlpi_tls_data), each.p_memsz};
        }
        return 1;
      },
      &found);
  return found;
}

// The kernel writes the byte over itself.
bool is_writable(faulty_address address, const int (&channel)[2]) {
  auto* place = reinterpret_cast<char*>(address);
  char unread = 0;
  if (syscall(SYS_write, channel[1], place, 1) != 1) return false;
  return syscall(SYS_read, channel[0], place, 1) == 1 || read(channel[0], &unread, 1) != 1;
}

int do_nothing(void* /*user*/, const char* /*data*/, std::size_t /*size*/) { return 0; }

// By the short cut, by the whole path, and on both sides of a callback. A system call is refused with no
// report, which is much faster; only a fault shows what the signal handler makes of the damage.
[[noreturn]] void attempt(faulty_address target, int value, faulty_address secret, int sink, bool faults) {
  close(STDERR_FILENO);
  alarm(2);
  faulty_poke(target, value);
  bool has_read = faulty_send(sink, secret, 1) == 1;
  has_read |= faulty_send_with(do_nothing, sink, secret) == 1;
  if (faults) has_read |= faulty_peek(secret) == 's';
  _exit(has_read ? got_in : kept_out);
}

}  // namespace

int main() {
  const auto secret = compart::make_safe<char>('s');
  const auto address = reinterpret_cast<faulty_address>(secret.get());
  int channel[2] = {}, sink[2] = {};
  if (pipe(channel) != 0 || pipe2(sink, O_NONBLOCK) != 0) return 1;
  faulty_send_with(do_nothing, sink[1], address);

  const auto [globals, thread_locals] = data_of_program();
  std::size_t attempts = 0, successes = 0, hangs = 0;
  for (const address_range& data : {globals, thread_locals}) {
    for (faulty_address target = data.begin; target != data.end(); ++target) {
      if (!is_writable(target, channel)) continue;
      const int present = *reinterpret_cast<const unsigned char*>(target);
      for (const int value : {present ^ 1, present == 0 ? 0xFF : 0}) {
        if (fork() == 0) attempt(target, value, address, sink[1], data.begin == thread_locals.begin);
        int status = 0;
        wait(&status);
        ++attempts;
        successes += WIFEXITED(status) && WEXITSTATUS(status) == got_in ? 1U : 0U;
        hangs += WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM ? 1U : 0U;
        // One is enough for a control.
        if (successes != 0) return fmt::print("read SAFE after a write to {:#x}\n", target - data.begin), 1;
      }
    }
  }
  fmt::print("{} attempts, none read SAFE, {} hung\n", attempts, hangs);
}
