/* A library that is handed a buffer to free with the application's hook, and frees it in any call. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

struct keeper;
typedef void (*keeper_hook)(struct keeper*, void* block);

struct keeper* keeper_create(keeper_hook release);
void keeper_take(struct keeper* self, char* eight_bytes);
void keeper_work(struct keeper* self, int is_done);

#ifdef __cplusplus
}
#endif
