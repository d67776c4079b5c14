/* A library with the shapes that no shipped wrapper has, and with faults in its linked structs. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// It points into itself.
struct sum {
  long parts[4], *next;
};
void sum_start(struct sum* state);
long sum_add(struct sum* state, long number);
void sum_end(struct sum* state);

struct node {
  int number;
  struct node *parent, *left, *right;
};
struct tree;
struct tree* tree_grow(int count);
const struct node* tree_root(struct tree* whole);
void tree_fell(struct tree* whole);

// A ring whose beads count their users.
struct bead {
  int users;
};
struct bead* bead_new(void);
struct bead* bead_next(struct bead* from);
int bead_users(struct bead* any);
void bead_free(struct bead* first);

int random_byte_count(void);

char* make_letters(size_t count);
double average(int is_real, ...);

struct label {
  int number;
  struct {
    const char* text;
  } inner;
};
size_t label_length(const struct label* given);
size_t skip_spaces(const char* text, size_t size);

struct machine;
struct hooks {
  void (*on_turn)(struct machine*);
  int limit;
};
struct gear {
  long (*peek)(struct machine*, uintptr_t before);
  int teeth;
};
enum fault {
  no_fault,
  replaces_hooks,
  replaces_hook,
  raises_limit,
  points_at,
  moves_cursor_back,
  plants_function
};
struct machine {
  struct hooks* hooks;
  struct gear* gear;
  const char* next;
  size_t left;
  int* counter;
  char notes[300];
};
int machine_start(struct machine* made);
int machine_turn(struct machine* running, enum fault fault, uintptr_t before);
void machine_stop(struct machine* running);

#ifdef __cplusplus
}
#endif
