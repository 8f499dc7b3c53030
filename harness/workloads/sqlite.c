// Inserts, joins, sorting, window functions, JSON and triggers on a database in memory.
#include <sqlite3.h>
#include <stdio.h>

static const char *const statements[] = {
    "CREATE TABLE customer(id INTEGER PRIMARY KEY, name TEXT UNIQUE, region INT, profile TEXT);"
    "CREATE TABLE sale(id INTEGER PRIMARY KEY, customer INT REFERENCES customer, amount REAL, day TEXT);"
    "CREATE TABLE audit(sale INT, before REAL, after REAL);"
    "CREATE TRIGGER log AFTER UPDATE ON sale BEGIN INSERT INTO audit VALUES(old.id, old.amount, new.amount); END",
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4000) INSERT INTO customer "
    "SELECT i, printf('%x-%d', i * 2654435761 % 4294967296, i), i % 17, json_object('tier', i % 5, 'tags', "
    "json_array(i % 3, 'x')) FROM n",
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30000) INSERT INTO sale "
    "SELECT i, i * 7919 % 4000 + 1, i * 31 % 1000 / 4.0, date('2020-01-01', '+' || (i % 900) || ' days') FROM n",
    "CREATE INDEX by_customer ON sale(customer, day); ANALYZE",
    "SELECT region, count(*), sum(amount), max(day) FROM sale JOIN customer c ON c.id = customer GROUP BY 1",
    "SELECT name, total, rank() OVER (ORDER BY total DESC, name) FROM (SELECT name, sum(amount) total FROM customer c "
    "JOIN sale ON customer = c.id WHERE profile ->> 'tier' = 2 GROUP BY 1) LIMIT 5",
    "SELECT count(*), sum(length(upper(replace(name, 'a', 'zz')))) FROM customer WHERE name LIKE '%a%1%'",
    "BEGIN; UPDATE sale SET amount = amount * 1.5 WHERE id % 4 = 0; DELETE FROM sale WHERE amount < 20; COMMIT",
    "SELECT strftime('%Y', day), round(avg(amount), 3), count(DISTINCT customer) FROM sale GROUP BY 1",
    "SELECT count(*), total(after - before) FROM audit WHERE sale IN (SELECT id FROM sale ORDER BY amount, id LIMIT "
    "9000)",
    "VACUUM; PRAGMA integrity_check",
};

static int print_row(void *unused, int columns, char **values, char **names) {
  for (int i = 0; i < columns; i++)
    printf("%s%c", values[i] ? values[i] : "NULL", i + 1 < columns ? '|' : '\n');
  return 0;
}

int main(void) {
  sqlite3 *db;
  if (sqlite3_open(":memory:", &db) != SQLITE_OK)
    return 1;
  for (unsigned i = 0; i < sizeof statements / sizeof *statements; i++) {
    if (sqlite3_exec(db, statements[i], print_row, NULL, NULL) != SQLITE_OK) {
      fprintf(stderr, "statement %u: %s\n", i, sqlite3_errmsg(db));
      return 1;
    }
  }
  // Many short statements, so that the parser and the planner count too.
  long long sum = 0;
  for (int i = 0; i < 2000; i++) {
    sqlite3_stmt *query;
    const char *text = "SELECT count(*) FROM customer c JOIN sale ON customer = c.id WHERE c.id = ?1 AND amount > 50";
    if (sqlite3_prepare_v2(db, text, -1, &query, NULL) != SQLITE_OK)
      return 1;
    sqlite3_bind_int(query, 1, i);
    while (sqlite3_step(query) == SQLITE_ROW)
      sum += sqlite3_column_int64(query, 0);
    sqlite3_finalize(query);
  }
  printf("%lld\n", sum);
  return sqlite3_close(db);
}
