#pragma once

#include <compart/wrap.hpp>

#include "faulty.h"

// clang-format off
COMPART_LIBRARY(faulty, "libfaulty.so");

COMPART_CALLBACK(faulty, visitor, faulty_visitor, (user_data)(in(length_at(2)))(value), cannot_fail);
COMPART_CALLBACK(faulty, lister,  faulty_lister,  (array_of(c_string, null_ended)), cannot_fail);
COMPART_CALLBACK(faulty, mixer,   faulty_mixer,   (value)(value)(value)(value)(value)(value)(value)(value)(value), cannot_fail);
COMPART_CALLBACK(faulty, allocator, faulty_allocator, (user_data)(value), returns(allocation(length_at(1))).fails_with(nullptr));
COMPART_CALLBACK(faulty, releaser,  faulty_releaser,  (user_data)(deallocation), cannot_fail);
COMPART_CALLBACK(faulty, bail,    faulty_bail,    (value), never_returns);

COMPART_STRUCT(faulty, stream, faulty_stream,
  (next_out, out(length_at(room)).advancing()) (room, value) (message, constant(c_string)) (hook, callback(visitor)));
COMPART_HANDLE_WITH_FIELDS(faulty, reader, faulty_reader, (next, borrowed(c_string)));
COMPART_STRUCT(faulty, entry, faulty_entry, (number, value) (name, constant(c_string)) (weight, value));
COMPART_STRUCT(faulty, mixed, faulty_mixed, (real, value) (whole, value));
COMPART_STRUCT(faulty, pair,  faulty_pair,  (left, value) (right, value));
COMPART_STRUCT(faulty, label, faulty_label, (text, constant(c_string)) (number, value));
COMPART_CALLBACK(faulty, mixed_source, faulty_mixed (*)(), (), returns(value.of(mixed)));
COMPART_CALLBACK(faulty, pair_source,  faulty_pair (*)(),  (), returns(value.of(pair)));
COMPART_HANDLE(faulty, box, faulty_box);
COMPART_HANDLE(faulty, session, faulty_session);

COMPART_WRAP(faulty, faulty_peek,            (value),                           fails_with(-1));
COMPART_WRAP(faulty, faulty_peek_after_checksum,            (value),                           fails_with(-1));
COMPART_WRAP(faulty, faulty_poke,            (value)(value),                    fails_with(-1));
COMPART_WRAP(faulty, faulty_send,            (descriptor)(value)(value),        fails_with(-1));
COMPART_WRAP(faulty, faulty_send_with,       (callback(visitor))(descriptor)(value), fails_with(-1));
COMPART_WRAP(faulty, faulty_fill_at,         (value)(value)(value),             cannot_fail);
COMPART_WRAP(faulty, faulty_peek_in_thread,  (value),                           fails_with(-1));
COMPART_WRAP(faulty, faulty_start_spy,       (value)(descriptor)(descriptor),   fails_with(-1));
COMPART_WRAP(faulty, faulty_over_read,       (in(length_at(1)))(value)(value),  fails_with(-1));
COMPART_WRAP(faulty, faulty_overflow,        (out(length_at(1)))(value)(value), fails_with(-1));
COMPART_WRAP(faulty, faulty_crash,           (value),                           fails_with(-1));
COMPART_WRAP(faulty, faulty_spoil_registers, (value),                           fails_with(-1));
COMPART_WRAP(faulty, faulty_stack_address,   (),                                cannot_fail);
COMPART_WRAP(faulty, faulty_address_of,      (in(length_at(1)))(value),         cannot_fail);
COMPART_WRAP(faulty, faulty_swap_errno,      (value),                           cannot_fail);
COMPART_WRAP(faulty, faulty_wait,            (descriptor)(descriptor),          fails_with(-1));
COMPART_WRAP(faulty, faulty_wait_then_peek,  (descriptor)(descriptor)(value),   fails_with(-1));

COMPART_WRAP(faulty, faulty_peek_unfailing,    (value),                cannot_fail);
COMPART_WRAP(faulty, faulty_sum_twice,         (value)(value),         fails_with(-1));
COMPART_WRAP(faulty, faulty_print_at,          (file)(value),          fails_with(-1));
COMPART_WRAP(faulty, faulty_dump_memory,       (descriptor),           fails_with(-1));
COMPART_WRAP(faulty, faulty_read_through_proc, (value),                fails_with(-1));
COMPART_WRAP(faulty, faulty_allocate,          (value),                fails_with(0));
COMPART_WRAP(faulty, faulty_resize,            (value)(value),         fails_with(0));
COMPART_WRAP(faulty, faulty_release,           (value),                fails_with(-1));
COMPART_WRAP(faulty, faulty_use_heap,          (value)(value),         fails_with(-1));
COMPART_WRAP(faulty, faulty_open_session,      (value),                returns(creates(session)).fails_with(nullptr));
COMPART_WRAP(faulty, faulty_session_peek,      (uses(session))(value), fails_with(-1));
COMPART_WRAP(faulty, faulty_close_session,     (destroys(session)),    fails_with(-1));

COMPART_WRAP(faulty, faulty_reader_at,       (value),                                        returns(creates(reader)).fails_with(nullptr));
COMPART_WRAP(faulty, faulty_text_at,         (value),                                        returns(constant(c_string)).fails_with(nullptr));
COMPART_WRAP(faulty, faulty_bytes_at,        (value)(value),                                 returns(constant(in(length_at(1)))).fails_with(nullptr));
COMPART_WRAP(faulty, faulty_claim,           (out(length_at(1)).used(result))(value)(value), fails_with(-1));
COMPART_WRAP(faulty, faulty_unterminated,    (out(length_at(1)).text())(value),              returns(borrowed(c_string)).fails_with(nullptr));
COMPART_WRAP(faulty, faulty_visit,           (callback(visitor))(user_data)(in(length_at(3)))(value), fails_with(-1));
COMPART_WRAP(faulty, faulty_visit_first,     (callback(visitor))(in(length_at(2)))(value)(in(length_at(4)))(value), fails_with(-1));
COMPART_WRAP(faulty, faulty_visit_at,        (callback(visitor))(user_data)(value)(value),   fails_with(-1));
COMPART_WRAP(faulty, faulty_visit_then_peek, (callback(visitor))(user_data)(value),          fails_with(-1));
COMPART_WRAP(faulty, faulty_use_hooks,       (callback(allocator))(callback(releaser))(user_data)(value)(value), fails_with(-1));
COMPART_WRAP(faulty, faulty_visit_in_thread, (callback(visitor))(user_data),                 fails_with(-1));
COMPART_WRAP(faulty, faulty_remember,        (callback(visitor)),                            fails_with(-1));
COMPART_WRAP(faulty, faulty_visit_remembered, (),                                            fails_with(-1));
COMPART_WRAP(faulty, faulty_tamper,          (inout(stream))(value)(value),                  fails_with(-1));
COMPART_WRAP(faulty, faulty_open_reader,     (),                                             returns(creates(reader)).fails_with(nullptr));
COMPART_WRAP(faulty, faulty_aim_reader,      (uses(reader))(value),                          fails_with(-1));

COMPART_WRAP(faulty, faulty_checksum,           (value)(value), fails_with(0));
COMPART_WRAP(faulty, faulty_deflate_with_hooks, (value),        fails_with(-1));

COMPART_WRAP(faulty, faulty_join,      (array_of(c_string, null_ended))(out(length_at(2)).used(result))(value), fails_with(0));
COMPART_WRAP(faulty, faulty_fill_rows, (array_of(out(length_at(2)), length_at(1)))(value)(value),               cannot_fail);
COMPART_WRAP(faulty, faulty_list,      (callback(lister))(value),                                               cannot_fail);
COMPART_WRAP(faulty, faulty_duplicate, (c_string),                                                              returns(owned(c_string)).fails_with(nullptr));
COMPART_WRAP(faulty, faulty_find,      (c_string)(value),                                                       returns(borrowed(c_string)).fails_with(nullptr));
COMPART_WRAP(faulty, faulty_print,     (file)(c_string),                                                        fails_with(EOF));
COMPART_WRAP(faulty, faulty_mix,       (callback(mixer))(value)(value)(value)(value)(value)(value)(value)(value)(value), cannot_fail);
COMPART_WRAP(faulty, faulty_make_box,  (yields(creates(box))),                                                  fails_with(-1));
COMPART_WRAP(faulty, faulty_free_box,  (through(destroys(box))),                                                cannot_fail);
COMPART_WRAP(faulty, faulty_box_keep,  (uses(box))(c_string.kept())(user_data.kept()),                          cannot_fail);
COMPART_WRAP(faulty, faulty_box_show,  (uses(box))(callback(visitor)),                                          fails_with(-1));
COMPART_WRAP(faulty, faulty_bail_out,  (callback(bail))(value),                                                 fails_with(-1));
COMPART_WRAP(faulty, faulty_fill_entry,    (out(entry))(out)(value),                            cannot_fail);
COMPART_WRAP(faulty, faulty_peek_output,   (out(length_at(1)))(value)(value),                   cannot_fail);
COMPART_WRAP(faulty, faulty_give_up,       (out(length_at(1)).used(length_at(1)))(inout)(value), fails_with(-1));
COMPART_WRAP(faulty, faulty_box_fill,      (uses(box))(out(length_at(2)).kept())(value),        cannot_fail);
COMPART_WRAP(faulty, faulty_visit_briefly, (callback(visitor)),                                 cannot_fail);
COMPART_WRAP(faulty, faulty_add_results,   (callback(mixed_source))(callback(pair_source)),     returns(value.of(mixed)));
COMPART_WRAP(faulty, faulty_label_at,      (value),                                             returns(value.of(label)));
COMPART_WRAP(faulty, faulty_from_the_future, (),                                                                fails_with(-1));
// clang-format on
