#pragma once

#include "script.hpp"

// Plays compart-host on the application's own thread, each time that the application waits for it. There is
// one helper at a time.

namespace hostile {

// The text must last until the next. `names` are values that it may use.
void play(std::string_view text, std::map<std::string_view, word> names = {});

// Of all that a function has returned since then. `mask` has the bits of its type.
word least_result_of(std::string_view function, word mask);

void start_helper();
void kill_helper();
bool is_helper_running();
bool is_helper_reaped();

// False if the address is not that of a mailbox.
bool take_turn(word awaited);

}  // namespace hostile
