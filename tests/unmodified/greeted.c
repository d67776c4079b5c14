#include "../../examples/greeter/greeter.h"

int main(void) {
  char reply[32];
  return greeter_reply(0, reply, sizeof reply) == 5 ? 0 : 1;
}
