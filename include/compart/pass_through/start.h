#pragma once

/* Stops a program whose owner has reason to think that it is protected. */

#ifdef __GNUC__
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

/* NOLINTBEGIN: it is C too. */

#ifdef __ELF__
/* Each file that has the real thing defines compart_module. */
extern char compart_detail_real_module __asm__("compart_module") __attribute__((weak));
#endif

__attribute__((constructor)) static void compart_detail_refuse_to_mislead(void) {
  const char* backend = getenv("COMPART_BACKEND");
  const char* problem = NULL;
  if (backend != NULL && *backend != '\0' && strcasecmp(backend, "none") != 0 &&
      strcasecmp(backend, "auto") != 0)
    problem =
        "COMPART_BACKEND asks for protection, but the program was built with COMPART_PASS_THROUGH and has "
        "none";
#ifdef __ELF__
  if (&compart_detail_real_module != NULL)
    problem =
        "some of the program's files were built with COMPART_PASS_THROUGH and some without. Build all alike";
#endif
  if (problem == NULL) return;
  fprintf(stderr, "compart: %s.\n", problem);
  _Exit(EXIT_FAILURE);
}

/* NOLINTEND */
#endif
