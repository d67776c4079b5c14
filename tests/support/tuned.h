/* A library with global and per-thread settings. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

void tuned_set(int which, int value);
void tuned_set_for_thread(int value);
void tuned_set_unannounced(int value);
int tuned_sum_of_settings(void);
int tuned_crash(void);

#ifdef __cplusplus
}
#endif
