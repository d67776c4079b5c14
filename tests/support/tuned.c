#include "tuned.h"

static int settings[2], unannounced;
static _Thread_local int setting_of_thread;

void tuned_set(int which, int value) { settings[which] = value; }
void tuned_set_for_thread(int value) { setting_of_thread = value; }
void tuned_set_unannounced(int value) { unannounced = value; }
int tuned_sum_of_settings(void) { return settings[0] + settings[1] + setting_of_thread + unannounced; }
int tuned_crash(void) { __builtin_trap(); }
