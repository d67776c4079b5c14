#pragma once

// Each CHOOSE has the right description, and then a mistake. mistaken.hpp takes the second.

#include <compart/synced.hpp>

#include "sample.h"

#ifndef CHOOSE
#define CHOOSE(right, wrong) right
#endif

// clang-format off
COMPART_LIBRARY(sample, "libsample.so");
COMPART_HANDLE(sample, book, notebook);
COMPART_STRUCT(sample, coordinates, point, (x, value)(y, value));
COMPART_STRUCT(sample, stream, pump, (next, in(length_at(left)).advancing())(left, value));
COMPART_CALLBACK(sample, listener, visitor, (user_data)(in(length_at(2)))(value), cannot_fail);
COMPART_CALLBACK(sample, viewer, visitor, (user_data)(in(CHOOSE(length_at(2), fixed(4))))(value), cannot_fail);
COMPART_CALLBACK(sample, source, supplier, (CHOOSE(out, in)(length_at(1)))(value), cannot_fail);
COMPART_CALLBACK(sample, alloc_hook, allocator, (value)(value), returns(allocation(CHOOSE(product(0, 1), length_at(1)))).fails_with(nullptr));
COMPART_CALLBACK(sample, free_hook, releaser, (deallocation), cannot_fail);
COMPART_STRUCT(sample, counter, tally, (place, CHOOSE(synced(inout(coordinates)).kept(), synced(inout(coordinates))))(data, CHOOSE(user_data.kept(), user_data)));
COMPART_STRUCT(sample, table, sheet, (rows, array_of(in(fixed(8)), CHOOSE(length_at(count), fixed(1))))(count, value));

COMPART_WRAP(sample, notebook_open,     (),                                                 returns(creates(book)).fails_with(nullptr));
COMPART_WRAP(sample, notebook_close,    (destroys(book)),                                   cannot_fail);
COMPART_WRAP(sample, notebook_refer,    (uses(book))(CHOOSE(c_string.kept(), c_string)),    cannot_fail);
COMPART_WRAP(sample, notebook_measure,  (uses(book)),                                       cannot_fail);
COMPART_WRAP(sample, notebook_listen,   (uses(book))(callback(listener))(CHOOSE(user_data.kept(), user_data)), cannot_fail);
COMPART_WRAP(sample, notebook_announce, (uses(book)),                                       cannot_fail);
COMPART_WRAP(sample, notebook_page,     (uses(book))(value),                                returns(borrowed(in(CHOOSE(length_at(1), fixed(8))))));
COMPART_WRAP(sample, notebook_blank,    (uses(book)),                                       returns(borrowed(CHOOSE(out, in)(fixed(8)))));
COMPART_WRAP(sample, notebook_first,    (uses(book).streaming(in)),                         cannot_fail);
COMPART_WRAP(sample, notebook_title,    (uses(book)),                                       returns(CHOOSE(borrowed(c_string), opaque)));
COMPART_WRAP(sample, notebook_words,    (uses(book)),                                       returns(borrowed(CHOOSE(in(fixed(10)), c_string))));
COMPART_WRAP(sample, notebook_stamp,    (uses(book)),                                       returns(borrowed(CHOOSE(in, out)(fixed(8)))));
COMPART_WRAP(sample, notebook_track,    (uses(book))(synced(CHOOSE(inout, in)(coordinates)).kept()), cannot_fail);
COMPART_WRAP(sample, notebook_advance,  (uses(book).streaming(inout)),                      cannot_fail);

COMPART_WRAP(sample, pump_start, (creates(stream)),                                         cannot_fail);
COMPART_WRAP(sample, pump_one,   (CHOOSE(uses(stream).streaming(in), uses(stream))),        cannot_fail);

COMPART_WRAP(sample, tally_start,  (synced(out(counter))),                                  cannot_fail);
COMPART_WRAP(sample, tally_report, (synced(inout(counter)))(callback(listener)),            cannot_fail);

COMPART_WRAP(sample, sum_bytes,          (in(CHOOSE(length_at(1), fixed(9))))(value),       cannot_fail);
COMPART_WRAP(sample, last_byte,          (in(CHOOSE(length_at(1), fixed(1))))(value),       cannot_fail);
COMPART_WRAP(sample, fill_bytes,         (CHOOSE(out, in)(length_at(1)))(value),            cannot_fail);
COMPART_WRAP(sample, dot_bytes,          (CHOOSE(inout, out)(length_at(1)))(value),         cannot_fail);
COMPART_WRAP(sample, shift_bytes,        (CHOOSE(inout, out)(length_at(1)))(value),         cannot_fail);
COMPART_WRAP(sample, sum_rows,           (array_of(in(length_at(2)), CHOOSE(length_at(1), fixed(1))))(value)(value), cannot_fail);
COMPART_WRAP(sample, first_of_rows,      (array_of(CHOOSE(in, out)(length_at(2)), length_at(1)))(value)(value), cannot_fail);
COMPART_WRAP(sample, fill_rows,          (array_of(out(length_at(2)), length_at(1)).used(CHOOSE(result, fixed(1))))(value)(value), cannot_fail);
COMPART_WRAP(sample, sum_sheet,          (in(table)),                                       cannot_fail);
COMPART_WRAP(sample, write_name,         (out(length_at(1)).used(CHOOSE(length_at(1), fixed(0))).text())(value), cannot_fail);
COMPART_WRAP(sample, add_to,             (CHOOSE(inout, out))(value),                       cannot_fail);
COMPART_WRAP(sample, swap_point,         (CHOOSE(inout, out)(coordinates)),                 cannot_fail);
COMPART_WRAP(sample, mirror_point,       (in(coordinates))(out(coordinates)),               cannot_fail);
COMPART_WRAP(sample, skip_space,         (CHOOSE(through, yields)(c_string)),               cannot_fail);
COMPART_WRAP(sample, read_some,          (descriptor)(CHOOSE(out, in)(length_at(2)).used(result))(value), fails_with(-1));
COMPART_WRAP(sample, read_more,          (descriptor)(out(length_at(2)).used(result))(value), fails_with(-1));
COMPART_WRAP(sample, write_greeting,     (out(length_at(1)).used(CHOOSE(result, length_at(1))))(value), fails_with(-1));
COMPART_WRAP(sample, write_counted,      (out(length_at(1)).used(CHOOSE(length_at(2), result)))(value)(out), fails_with(0));
COMPART_WRAP(sample, write_with_scratch, (out(length_at(1)).used(result))(value),           fails_with(-1));
COMPART_WRAP(sample, first_of_opaque,    (CHOOSE(c_string, opaque)),                        cannot_fail);
COMPART_WRAP(sample, show_digits,        (callback(viewer))(user_data),                     cannot_fail);
COMPART_WRAP(sample, ask_for_byte,       (callback(source)),                                cannot_fail);
COMPART_WRAP(sample, fill_block,         (callback(alloc_hook))(callback(free_hook))(value)(value), cannot_fail);
COMPART_WRAP(sample, make_bytes,         (value),                                           returns(owned(in(CHOOSE(length_at(0), fixed(9))))));
COMPART_WRAP(sample, primes,             (),                                                returns(constant(in(fixed(CHOOSE(4, 3))))));
COMPART_WRAP(sample, crash_at,           (value),                                           cannot_fail);
// clang-format on
