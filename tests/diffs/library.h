#pragma once

#ifdef __cplusplus
extern "C" {
#endif

struct meter;
struct meter* meter_open(void);
long meter_add(struct meter* meter, long amount);
void meter_close(struct meter* meter);
long meter_opened(void);
long meter_in_thread(void);
long meter_peek(unsigned long address);
long meter_crash(void);

#ifdef __cplusplus
}
#endif
