/* A library whose private struct changes between versions, which no patch can do and an upgrade can. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tally tally;

const char* tally_version(void);
tally* tally_open(void);
long long tally_add(tally* counted, int amount); /* returns the sum so far */
void tally_close(tally* counted);

#ifdef __cplusplus
}
#endif
