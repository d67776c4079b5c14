#include "keeper.h"

struct keeper {
  keeper_hook release;
  char* buffer;
};

struct keeper* keeper_create(keeper_hook release) {
  static struct keeper only;
  only.release = release;
  return &only;
}

void keeper_take(struct keeper* self, char* eight_bytes) { self->buffer = eight_bytes; }

void keeper_work(struct keeper* self, int is_done) {
  (void)is_done;
  self->release(self, self->buffer);
}
