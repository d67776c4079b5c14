// Runs a command under the filter that systemd sets for MemoryDenyWriteExecute=yes.

#include <errno.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char** argv) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  const unsigned denied = SCMP_ACT_ERRNO(EPERM), both = PROT_EXEC | PROT_WRITE;
  if (argc < 2 ||
      seccomp_rule_add(filter, denied, SCMP_SYS(mmap), 1, SCMP_A2(SCMP_CMP_MASKED_EQ, both, both)) != 0 ||
      seccomp_rule_add(filter, denied, SCMP_SYS(mprotect), 1,
                       SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, PROT_EXEC)) != 0 ||
      seccomp_rule_add(filter, denied, SCMP_SYS(pkey_mprotect), 1,
                       SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, PROT_EXEC)) != 0 ||
      seccomp_load(filter) != 0)
    return 2;
  void* page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mprotect(page, 1, PROT_READ | PROT_EXEC) == 0) return 2;
  execvp(argv[1], argv + 1);
  return 2;
}
