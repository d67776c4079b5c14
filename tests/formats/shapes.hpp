#pragma once

#include <compart/synced.hpp>

#include "shapes.h"

// clang-format off
COMPART_LIBRARY(shapes, "libshapes.so");

COMPART_STATE(shapes, adder, sum);
COMPART_WRAP(shapes, sum_start, (creates(adder)),     cannot_fail);
COMPART_WRAP(shapes, sum_add,   (uses(adder))(value), cannot_fail);
COMPART_WRAP(shapes, sum_end,   (destroys(adder)),    cannot_fail);

COMPART_HANDLE(shapes, whole, tree);
COMPART_STRUCT(shapes, branch, node, (parent, in.of_own_type()) (left, in.of_own_type()) (right, in.of_own_type()));
COMPART_WRAP(shapes, tree_grow, (value),           returns(creates(whole)));
COMPART_WRAP(shapes, tree_root, (uses(whole)),     returns(borrowed(in(branch))));
COMPART_WRAP(shapes, tree_fell, (destroys(whole)), cannot_fail);

COMPART_HANDLE_WITH_FIELDS(shapes, part, bead, (users, value));
COMPART_WRAP(shapes, bead_new,   (),               returns(creates(part)));
COMPART_WRAP(shapes, bead_next,  (uses(part)),     returns(borrowed(part)));
COMPART_WRAP(shapes, bead_users, (uses(part)),     cannot_fail);
COMPART_WRAP(shapes, bead_free,  (destroys(part)), cannot_fail);

COMPART_WRAP(shapes, random_byte_count, (), cannot_fail);

COMPART_WRAP(shapes, make_letters, (value), returns(owned(out(length_at(0)))));

COMPART_CASE(shapes, of_whole, double(int, int, const char*),    (value)(value)(c_string), cannot_fail);
COMPART_CASE(shapes, of_real,  double(int, double, const char*), (value)(value)(c_string), cannot_fail);
namespace compart::words::library_shapes {
inline call_case by_kind(const arguments& call) { return call.get<int>(0) == 0 ? &of_whole : call.get<int>(0) == 1 ? &of_real : nullptr; }
inline constexpr detail::record a_machine{"machine", sizeof(machine), false, {}, {}};
}
COMPART_WRAP_VARIADIC(shapes, average, (value)(one_of(by_kind)), cannot_fail);

// These two compile, and have no sound meaning.
COMPART_STRUCT(shapes, careless, label, (number, value) (inner, value));
COMPART_WRAP(shapes, label_length, (in(careless)), cannot_fail);
COMPART_WRAP(shapes, skip_spaces,  (in(length_at(1)).advancing())(value), cannot_fail);

COMPART_CALLBACK(shapes, turned, decltype(hooks::on_turn), (synced(uses(a_machine))),        cannot_fail);
COMPART_CALLBACK(shapes, peeks,  decltype(gear::peek),     (synced(uses(a_machine)))(value), fails_with(-1));
COMPART_STRUCT(shapes, own_hooks, hooks, (on_turn, callback(turned)) (limit, value.fixed()));
COMPART_STRUCT(shapes, own_gear,  gear,  (peek, method(peeks)));
COMPART_STRUCT(shapes, engine, machine,
  (hooks, synced(inout(own_hooks))) (gear, synced(borrowed(inout(own_gear))))
  (next, in(length_at(left)).advancing()) (left, value) (counter, synced(inout)));
COMPART_WRAP(shapes, machine_start, (synced(creates(engine))),            fails_with(-1));
COMPART_WRAP(shapes, machine_turn,  (synced(uses(engine)))(value)(value), fails_with(-1));
COMPART_WRAP(shapes, machine_stop,  (synced(destroys(engine))),           fails_quietly);
// clang-format on
