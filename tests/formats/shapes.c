#include "shapes.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void sum_start(struct sum* state) { *state = (struct sum){.next = state->parts}; }
long sum_add(struct sum* state, long number) {
  *state->next++ = number;
  return state->parts[0] + state->parts[1] + state->parts[2];
}
void sum_end(struct sum* state) { state->next = NULL; }

struct tree* tree_grow(int count) {
  struct node* nodes = calloc((size_t)count, sizeof *nodes);
  for (int index = 1; index < count; ++index) {
    struct node* parent = nodes[index].parent = &nodes[(index - 1) / 2];
    *(index % 2 != 0 ? &parent->left : &parent->right) = &nodes[index];
    nodes[index].number = index;
  }
  return (struct tree*)nodes;
}
const struct node* tree_root(struct tree* whole) { return (struct node*)whole; }
void tree_fell(struct tree* whole) { free(whole); }

struct bead* bead_new(void) {
  struct bead* ring = calloc(3, sizeof *ring);
  for (int index = 0; index < 3; ++index) ring[index].users = index;
  return ring;
}
struct bead* bead_next(struct bead* from) { return from->users == 2 ? from - 2 : from + 1; }
int bead_users(struct bead* any) { return any->users; }
void bead_free(struct bead* first) { free(first); }

int random_byte_count(void) {
  char bytes[4];
  const int source = open("/dev/urandom", O_RDONLY | O_CLOEXEC),
            count = (int)read(source, bytes, sizeof bytes);
  close(source);
  return count;
}

char* make_letters(size_t count) { return memset(malloc(count), 'x', count); }

double average(int is_real, ...) {
  va_list rest;
  va_start(rest, is_real);
  const double first = is_real ? va_arg(rest, double) : va_arg(rest, int);
  const double second = (double)strlen(va_arg(rest, const char*));
  va_end(rest);
  return (first + second) / 2;
}

size_t label_length(const struct label* given) { return strlen(given->inner.text); }
size_t skip_spaces(const char* text, size_t size) { return size != 0 && *text == ' '; }

static long peek(struct machine* running, uintptr_t before) {
  return running->gear->teeth + *(const volatile char*)(before + 1);
}
static void own_hook(struct machine* running) { running->notes[0] = '!'; }

int machine_start(struct machine* made) {
  made->gear = malloc(sizeof *made->gear);
  *made->gear = (struct gear){peek, 1000};
  return 0;
}

int machine_turn(struct machine* running, enum fault fault, uintptr_t before) {
  static struct hooks own = {own_hook, 0};
  running->notes[299] = *running->next++;
  --running->left;
  running->hooks->on_turn(running);
  if (fault == replaces_hooks) running->hooks = &own;
  if (fault == replaces_hook) running->hooks->on_turn = own_hook;
  if (fault == raises_limit) ++running->hooks->limit;
  if (fault == points_at) running->counter = (int*)(before + 1);
  if (fault == moves_cursor_back) running->next -= 9, running->left += 9;
  if (fault == plants_function) running->gear->peek = (long (*)(struct machine*, uintptr_t))(before + 1);
  return running->gear->teeth;
}

void machine_stop(struct machine* running) {
  free(running->gear);
  running->gear = NULL;
}
