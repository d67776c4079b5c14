// Usage: notes DATABASE TEXT...
// Adds each text to a table, and prints the table. It knows nothing of compart.

#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static sqlite3* database;

static void check(int status) {
  if (status == SQLITE_OK || status == SQLITE_DONE) return;
  (void)fprintf(stderr, "notes: %s\n", sqlite3_errmsg(database));
  sqlite3_close(database);
  exit(1);
}

static void run(const char* script) {
  while (*script != '\0') {
    sqlite3_stmt* statement = NULL;
    check(sqlite3_prepare_v2(database, script, -1, &statement, &script));
    check(sqlite3_step(statement));
    sqlite3_finalize(statement);
  }
}

// Counts the letters of a text that are in the function's own set.
static void count_letters(sqlite3_context* call, int count, sqlite3_value** values) {
  int found = 0;
  for (const unsigned char* each = sqlite3_value_text(values[count - 1]); *each != '\0'; ++each)
    found += strchr(sqlite3_user_data(call), *each) != NULL;
  sqlite3_result_int(call, found);
}

static void add_notes(int count, char** texts) {
  sqlite3_stmt* insert = NULL;
  check(sqlite3_prepare_v2(database, "insert into notes values (?, ?, ?, ?)", -1, &insert, NULL));
  check(sqlite3_bind_text(insert, 1, "command line", -1, SQLITE_STATIC));
  for (int index = 0; index < count; ++index) {
    check(sqlite3_bind_int(insert, 2, index));
    check(sqlite3_bind_text(insert, 3, strdup(texts[index]), -1, free));
    check(sqlite3_bind_text(insert, 4, texts[index], 1, SQLITE_TRANSIENT));
    check(sqlite3_step(insert));
    check(sqlite3_reset(insert));
  }
  sqlite3_finalize(insert);
}

static void print_notes(void) {
  sqlite3_stmt* query = NULL;
  check(sqlite3_prepare_v2(
      database, "select origin, number, text, cast(initial as blob), vowels(text), digits(text) from notes",
      -1, &query, NULL));
  while (sqlite3_step(query) == SQLITE_ROW) {
    const char* initial = sqlite3_column_blob(query, 3);
    printf("%s %d: %s, under %.*s, has %d vowels and %d digits\n", sqlite3_column_text(query, 0),
           sqlite3_column_int(query, 1), sqlite3_column_text(query, 2), sqlite3_column_bytes(query, 3),
           initial, sqlite3_column_int(query, 4), sqlite3_column_int(query, 5));
  }
  check(sqlite3_finalize(query));
}

int main(int argc, char** argv) {
  static char vowels[] = "aeiou", digits[] = "0123456789";
  if (argc < 2) return 2;
  int is_defensive = 0;
  check(sqlite3_open(argv[1], &database));
  check(sqlite3_db_config(database, SQLITE_DBCONFIG_DEFENSIVE, 1, &is_defensive));
  check(sqlite3_create_function(database, "vowels", 1, SQLITE_UTF8, vowels, count_letters, NULL, NULL));
  check(sqlite3_create_function(database, "digits", 1, SQLITE_UTF8, digits, count_letters, NULL, NULL));
  run("create table if not exists notes (origin, number, text, initial); begin");
  add_notes(argc - 2, argv + 2);
  run("commit");
  print_notes();
  check(sqlite3_close(database));
  return is_defensive ? 0 : 1;
}
