#include "filing.h"

#include <fcntl.h>
#include <unistd.h>

int filing_first_byte(const char* name) {
  unsigned char byte = 0;
  const int file = open(name, O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  const int result = read(file, &byte, 1) == 1 ? byte : 1;
  return close(file) == 0 ? result : 0;
}

int filing_remove(const char* name) { return unlink(name) == 0; }

int filing_print(FILE* file) { return fputs("printed", file) >= 0; }

int filing_scan(FILE* file, int pushed) {
  int number = 0;
  // NOLINTNEXTLINE(cert-err34-c): it stands for a library that uses it
  return fscanf(file, "%d", &number) == 1 && ungetc(pushed, file) == pushed ? number : 0;
}

int filing_add_flags(int descriptor, int descriptor_flags, int status_flags) {
  return fcntl(descriptor, F_SETFD, fcntl(descriptor, F_GETFD) | descriptor_flags) == 0 &&
         fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | status_flags) == 0;
}
