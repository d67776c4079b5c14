// Each line with an "error:" comment must fail to compile with that message, and no other line may.

#include <compart/wrap.hpp>

extern "C" {
struct pair {
  char* text;
  long size;
};
struct other {
  int number;
};
int right(const char*, int);
int too_few(int, int);
int bare_pointer(const char*);
int no_pointer(int);
int no_length(const void*);
int no_layout(pair*);
int other_layout(pair*);
int constant_output(const char*);
int far_length(const char*, int);
int bare_callback(void (*)());
int shallow(char*);
int by_value(other);
int kept_alone(const char*);
int early_format(const char*, int);
char* bare_result();
void set_name(const char*);
char* timeless_result();
int never_wrapped();
}

// clang-format off
COMPART_LIBRARY(demo, "libdemo.so");
COMPART_STRUCT(demo, small, other, (number, value));
COMPART_STRUCT(demo, partial, pair, (size, value));  // error: list every field of the struct
COMPART_WRAP(demo, right, (in(length_at(1)))(value), cannot_fail);
COMPART_WRAP(demo, too_few, (value), cannot_fail);  // error: write one (description) for each parameter
COMPART_WRAP(demo, bare_pointer, (value), cannot_fail);  // error: this pointer has no description. Write in(length)
COMPART_WRAP(demo, no_pointer, (c_string), cannot_fail);  // error: this is not a pointer
COMPART_WRAP(demo, no_length, (in), cannot_fail);  // error: a buffer of bytes needs a length
COMPART_WRAP(demo, no_layout, (inout), cannot_fail);  // error: describe this struct with COMPART_STRUCT
COMPART_WRAP(demo, other_layout, (inout(small)), cannot_fail);  // error: the description is of another struct
COMPART_WRAP(demo, constant_output, (out(fixed(4))), cannot_fail);  // error: this points to const
COMPART_WRAP(demo, far_length, (in(length_at(2)))(value), cannot_fail);  // error: a length must name an integer
COMPART_WRAP(demo, bare_callback, (opaque), cannot_fail);  // error: a function pointer needs COMPART_CALLBACK
COMPART_WRAP(demo, shallow, (through(c_string)), cannot_fail);  // error: array_of, through and yields describe a T**
COMPART_WRAP(demo, by_value, (value), cannot_fail);  // error: only scalars can be passed by value
COMPART_WRAP(demo, kept_alone, (c_string.kept()), cannot_fail);  // error: kept() needs a handle
COMPART_WRAP(demo, early_format, (format)(value), cannot_fail);  // error: the last two descriptions must be
COMPART_WRAP(demo, bare_result, (), cannot_fail);  // error: the result is a pointer with no description
COMPART_WRAP(demo, timeless_result, (), returns(c_string));  // error: say how long the result lasts
COMPART_WRAP(demo, set_name, (c_string), cannot_fail.sets_for_library());  // error: a function that sets something may take only numbers
auto unwrapped = compart::replace<never_wrapped>([](auto) { return 0; });  // error: this function is not wrapped
auto mismatched = compart::replace<right>([](auto) { return 0; });  // error: a replacement takes (auto next
