// With two words it does what the first names, to show a refusal or a fault.

#include "samples.h"
#include "shapes.h"

static void state_stays_in_one_place(void) {
  struct sum state;
  sum_start(&state);
  for (long number = 5; number < 8; ++number) printf("%ld\n", sum_add(&state, number));
  sum_end(&state);
}

// NOLINTNEXTLINE(misc-no-recursion)
static long total_of(const struct node* branch, const struct node* parent) {
  if (branch == NULL) return 0;
  MUST(branch->parent == parent);
  return branch->number + total_of(branch->left, branch) + total_of(branch->right, branch);
}

static void a_tree_has_null_links_and_parents(void) {
  struct tree* whole = tree_grow(500);
  printf("%ld\n", total_of(tree_root(whole), NULL));
  tree_fell(whole);
}

static void a_borrowed_handle_is_the_same_each_time(void) {
  for (int turn = 0; turn < 3; ++turn) {
    struct bead *first = bead_new(), *second = bead_next(first), *third = bead_next(second);
    printf("%d %d %d %d\n", bead_next(first) == second, bead_next(third) == first, third->users,
           bead_users(second));
    bead_free(first);
  }
}

static void a_library_may_read_random_bytes(void) { printf("%d\n", random_byte_count()); }

static void an_owned_output_has_its_contents(void) {
  char* letters = make_letters(9);
  printf("%.9s\n", letters);
  free(letters);
}

static void variadic_arguments_keep_their_types(void) {
  char text[] = "four";
  printf("%.2f %.2f\n", average(0, -7, text), average(1, 2.5, text));
}

static void count_turn(struct machine* running) { running->gear->teeth += running->notes[299]; }

// Returns what the last turn does.
static int run_machine(enum fault fault, uintptr_t before, int peeks) {
  struct hooks hooks = {count_turn, 5};
  char input[] = "..........ab";
  struct machine running = {.hooks = &hooks, .next = input + 10, .left = 2};
  MUST(machine_start(&running) == 0 && machine_turn(&running, no_fault, 0) > 0);
  const int teeth = peeks ? (int)running.gear->peek(&running, before) : machine_turn(&running, fault, before);
  printf("%d %d %d %d\n", teeth, running.hooks == &hooks && hooks.on_turn == count_turn, hooks.limit,
         running.counter == NULL || *running.counter != '*');
  machine_stop(&running);
  return running.gear != NULL;
}

static void both_sides_change_linked_structs(void) { run_machine(no_fault, 0, 0); }

int main(int argc, char** argv) {
  static const struct named_case cases[] = {
      NAMED(state_stays_in_one_place),         NAMED(a_tree_has_null_links_and_parents),
      NAMED(an_owned_output_has_its_contents), NAMED(variadic_arguments_keep_their_types),
      NAMED(both_sides_change_linked_structs), NAMED(a_borrowed_handle_is_the_same_each_time),
      NAMED(a_library_may_read_random_bytes)};
  if (argc < 3) return run_case(argc > 1 ? argv[1] : NULL, cases, sizeof cases);
  _Alignas(int) char key[8] = "*";
  const struct label given = {1, {"text"}};
  if (strcmp(argv[1], "hidden_pointer") == 0) printf("%zu\n", label_length(&given));
  if (strcmp(argv[1], "bare_cursor") == 0) printf("%zu\n", skip_spaces(key, 1));
  if (strcmp(argv[1], "unknown_case") == 0) printf("%.1f\n", average(2, 1.0, "a"));
  if (strcmp(argv[1], "changed_field") == 0) {
    struct bead* counted = bead_new();
    ++counted->users;
    printf("%d\n", bead_users(counted));
  }
  if (strcmp(argv[1], "fault") == 0 || strcmp(argv[1], "peek") == 0)
    return run_machine((enum fault)strtol(argv[2], NULL, 10), (uintptr_t)key - 1, *argv[1] == 'p');
  return 0;
}
