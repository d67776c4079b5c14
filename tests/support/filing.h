/* A library that uses files by itself. Each function returns 0 if it could not. */
#pragma once

#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

int filing_first_byte(const char* name);
int filing_remove(const char* name);
int filing_print(FILE* file);
/* Reads a number, and then pushes this byte back unless it is EOF. */
int filing_scan(FILE* file, int pushed);
int filing_add_flags(int descriptor, int descriptor_flags, int status_flags);

#ifdef __cplusplus
}
#endif
