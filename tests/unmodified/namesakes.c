// Names that ISO C leaves to the program, and that the C library has too.

#include <stdio.h>
#include <stdlib.h>

unsigned long crc32(unsigned long, const char*, unsigned);

int madvise, socketpair;
void sysinfo(void) { abort(); }
void getrlimit(void) { abort(); }
void shutdown(void) { abort(); }

int main(void) { return printf("%lx\n", crc32(0, "text", 4)) < 0; }
