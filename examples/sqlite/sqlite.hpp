#pragma once

// As much of SQLite as notes.c uses. docs/wrapping.md builds it up step by step.

#include <sqlite3.h>

#include <compart/wrap.hpp>

// clang-format off
COMPART_LIBRARY(sqlite, "libsqlite3.so.0", shares_malloc, allows_system_calls("fcntl, fsync, fdatasync, ftruncate, fchmod, fchown"));

COMPART_HANDLE(sqlite, database, sqlite3);
COMPART_HANDLE(sqlite, statement, sqlite3_stmt);

namespace compart::words::library_sqlite {
inline constexpr auto status = fails_with(SQLITE_INTERNAL).errors_except<SQLITE_OK, SQLITE_ROW, SQLITE_DONE>();
}

COMPART_WRAP(sqlite, sqlite3_open,   (path.with_suffixes("-journal, -wal, -shm"))(yields(creates(database).even_on_failure())), status);
COMPART_WRAP(sqlite, sqlite3_close,  (destroys(database).unless_result(SQLITE_BUSY)), status);
COMPART_WRAP(sqlite, sqlite3_errmsg, (uses(database)), returns(borrowed(c_string)).fails_with_message());

namespace compart::words::library_sqlite {
// A negative length says that the text ends in a zero.
template <std::size_t Text>
std::size_t text_size(const arguments& call) {
  const int size = call.get<int>(Text + 1);
  return size >= 0 ? static_cast<std::size_t>(size) : std::strlen(call.get<const char*>(Text)) + 1;
}
}

COMPART_WRAP(sqlite, sqlite3_prepare_v2,
             (uses(database))(in(computed(text_size<1>)))(value)(yields(creates(statement).within(0)))(yields(borrowed(in(fixed(0))).as_passed())), status);
COMPART_WRAP(sqlite, sqlite3_step,     (uses(statement)),     status);
COMPART_WRAP(sqlite, sqlite3_reset,    (uses(statement)),     status);
COMPART_WRAP(sqlite, sqlite3_finalize, (destroys(statement)), status);

COMPART_CALLBACK(sqlite, destructor, sqlite3_destructor_type, (in(fixed(0)).as_passed()), cannot_fail);
COMPART_WRAP(sqlite, sqlite3_bind_int,  (uses(statement))(value)(value), status);
COMPART_WRAP(sqlite, sqlite3_bind_text,
             (uses(statement))(value)(in(computed(text_size<2>)).kept_for(1))(value)(callback(destructor).or_sentinel(-1).kept_for(1)), status);

COMPART_WRAP(sqlite, sqlite3_column_int,   (uses(statement))(value), fails_with(0));
COMPART_WRAP(sqlite, sqlite3_column_bytes, (uses(statement))(value), fails_with(0));
COMPART_WRAP(sqlite, sqlite3_column_text,  (uses(statement))(value), returns(borrowed(c_string)).fails_with(nullptr));
COMPART_WRAP(sqlite, sqlite3_column_blob,  (uses(statement))(value), returns(borrowed(in(length_from<sqlite3_column_bytes>))).fails_with(nullptr));

COMPART_CALLBACK(sqlite, function, void (*)(sqlite3_context*, int, sqlite3_value**), (opaque)(value)(array_of(opaque, length_at(1))), cannot_fail);
COMPART_CALLBACK(sqlite, finisher, void (*)(sqlite3_context*), (opaque), cannot_fail);
COMPART_WRAP(sqlite, sqlite3_create_function,
             (uses(database))(c_string)(value)(value)(user_data.kept_for(1, 2))
             (callback(function).kept_for(1, 2))(callback(function).kept_for(1, 2))(callback(finisher).kept_for(1, 2)), status);
COMPART_WRAP(sqlite, sqlite3_user_data,  (opaque),        returns(user_data));
COMPART_WRAP(sqlite, sqlite3_value_text, (opaque),        returns(borrowed(c_string)));
COMPART_WRAP(sqlite, sqlite3_result_int, (opaque)(value), cannot_fail);

COMPART_CASE(sqlite, switches, int(sqlite3*, int, int, int*), (uses(database))(value)(value)(out), status);
namespace compart::words::library_sqlite {
inline call_case by_option(const arguments& call) { return call.get<int>(1) >= SQLITE_DBCONFIG_ENABLE_FKEY ? &switches : nullptr; }
}
COMPART_WRAP_VARIADIC(sqlite, sqlite3_db_config, (uses(database))(value)(one_of(by_option)), status);
// clang-format on
