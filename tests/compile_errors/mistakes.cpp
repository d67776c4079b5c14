// Each line with an "error:" comment must fail to compile with that name, place and message on one line, and
// no other line may.

#include <compart/wrap.hpp>

extern "C" {
struct pair {
  char* text;
  long size;
};
struct other {
  int number;
};
struct large {
  double numbers[4];
  struct {
    char flags[3];
    const char* texts[2];
  } inner;
  long last;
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
int bare_length(char*, int*);
int opaque_length(char*, int*);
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
COMPART_STRUCT(demo, partial, pair, (size, value));  // error: "partial" "offset 0" list every field of the struct
COMPART_STRUCT(demo, short_form, large, ((second, inner.texts[1]), c_string) ((first, inner.texts[0]), c_string));
COMPART_STRUCT(demo, too_short, large, ((first, inner.texts[0]), c_string));  // error: "too_short" "offset 48" list every field of the struct that is a pointer
COMPART_STRUCT(demo, no_text, pair, (text, value) (size, value));  // error: "no_text" "field text" this pointer has no description
COMPART_WRAP(demo, right, (in(length_at(1)))(value), cannot_fail);
COMPART_WRAP(demo, too_few, (value), cannot_fail);  // error: "too_few" "" write one (description) for each parameter
COMPART_WRAP(demo, bare_pointer, (value), cannot_fail);  // error: "bare_pointer" "parameter 0" this pointer has no description. Write in(length)
COMPART_WRAP(demo, no_pointer, (c_string), cannot_fail);  // error: "no_pointer" "parameter 0" this is not a pointer
COMPART_WRAP(demo, no_length, (in), cannot_fail);  // error: "no_length" "parameter 0" a buffer of bytes needs a length
COMPART_WRAP(demo, no_layout, (inout), cannot_fail);  // error: "no_layout" "parameter 0" describe this struct with COMPART_STRUCT
COMPART_WRAP(demo, other_layout, (inout(small)), cannot_fail);  // error: "other_layout" "parameter 0" the description is of another struct
COMPART_WRAP(demo, constant_output, (out(fixed(4))), cannot_fail);  // error: "constant_output" "parameter 0" this points to const
COMPART_WRAP(demo, far_length, (in(length_at(2)))(value), cannot_fail);  // error: "far_length" "parameter 0" a length must name an integer
COMPART_WRAP(demo, bare_length, (out(length_at(1)))(value), cannot_fail);  // error: "bare_length" "parameter 1" this pointer has no description
COMPART_WRAP(demo, opaque_length, (out(length_at(1)))(opaque), cannot_fail);  // error: "opaque_length" "parameter 1" a buffer takes its length from this
COMPART_WRAP(demo, bare_callback, (opaque), cannot_fail);  // error: "bare_callback" "parameter 0" a function pointer needs COMPART_CALLBACK
COMPART_WRAP(demo, shallow, (through(c_string)), cannot_fail);  // error: "shallow" "parameter 0" array_of, through and yields describe a T**
COMPART_WRAP(demo, by_value, (value), cannot_fail);  // error: "by_value" "parameter 0" only scalars can be passed by value
COMPART_WRAP(demo, kept_alone, (c_string.kept()), cannot_fail);  // error: "kept_alone" "parameter 0" kept() needs a handle
COMPART_WRAP(demo, early_format, (format)(value), cannot_fail);  // error: "early_format" "parameter 1" the last two descriptions must be
COMPART_WRAP(demo, bare_result, (), cannot_fail);  // error: "bare_result" "the result" the result is a pointer with no description
COMPART_WRAP(demo, timeless_result, (), returns(c_string));  // error: "timeless_result" "the result" say how long the result lasts
COMPART_WRAP(demo, set_name, (c_string), cannot_fail.sets_for_library());  // error: "set_name" "" a function that sets something may take only numbers
auto unwrapped = compart::replace<never_wrapped>([](auto) { return 0; });  // error: this function is not wrapped
auto mismatched = compart::replace<right>([](auto) { return 0; });  // error: a replacement takes (auto next
