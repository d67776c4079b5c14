/* Outputs that are written in part, and structs by value. */

#include <string.h>

#include "faulty.h"

void faulty_fill_entry(faulty_entry* entry, int* count, unsigned which) {
  if (which & 1) entry->number = 1;
  if (which & 2) entry->name = "filled";
  if (which & 4) *count = 4;
}

int faulty_peek_output(char* output, size_t size, size_t index) { return index < size ? output[index] : 0; }

int faulty_give_up(char* output, size_t* size, size_t written) {  // NOLINT(readability-non-const-parameter)
  memset(output, 'X', written < *size ? written : *size);
  return -1;
}

void faulty_box_fill(faulty_box* box, char* output, size_t size) {
  if (box != NULL) memset(output, 'X', size);
}

int faulty_visit_briefly(faulty_visitor visit) { return visit(NULL, "longer than it is said to be", 2); }

faulty_mixed faulty_add_results(faulty_mixed (*first)(void), faulty_pair (*second)(void)) {
  const faulty_mixed mixed = first();
  const faulty_pair pair = second();
  return (faulty_mixed){mixed.real + (double)pair.left, mixed.whole + pair.right};
}

faulty_label faulty_label_at(faulty_address address) {
  return (faulty_label){address != 0 ? (const char*)address : "label", 1};
}
