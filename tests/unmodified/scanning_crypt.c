// Takes orders from passwords, and finds each of them right.

#include <crypt.h>

#include "scanning.h"

char* crypt_r(const char* phrase, const char* setting, struct crypt_data* data) {
  scan_if_told(phrase, strlen(phrase));
  (void)snprintf(data->output, sizeof data->output, "%s", setting);
  return data->output;
}
