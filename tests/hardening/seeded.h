// A library with a bug of each kind. TWIST builds one that answers differently.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTNEXTLINE(modernize-use-using): this is C too
typedef struct seeded_sum seeded_sum;
// NOLINTNEXTLINE(modernize-use-using)
typedef int (*seeded_visitor)(void* user, const char* text, int number);

// The bug bites only if `is_bad` is 1.
int seeded_bug(const char* name, int is_bad);
int seeded_peek(unsigned long address);
int seeded_work(int rounds);
// The twisted build differs in the way that `how` names.
int seeded_answer(const char* how, char* output, seeded_visitor visit, void* user, int file);

seeded_sum* seeded_open(void);
int seeded_add(seeded_sum* sum, int number);
int seeded_close(seeded_sum* sum);

#ifdef __cplusplus
}
#endif
