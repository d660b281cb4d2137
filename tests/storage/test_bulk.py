"""The quick way to run many rows gives what `executemany` gives."""

import sqlite3
from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from sayso.storage.bulk import execute_many

STATEMENTS = [
    "INSERT INTO t (a, b, c) VALUES (?, ?, ?)",
    "INSERT INTO t (a, b, c) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
    "INSERT INTO t (a, b, c) VALUES (?, ?, ?) ON CONFLICT (c) DO UPDATE SET a = excluded.a",
    "UPDATE t SET a = ?, b = ? WHERE c = ?",
]
TEXT = st.sampled_from(["", "?", "{}", "NULL", "'); DROP TABLE t; --"])


@st.composite
def batches(draw):
    columns = [draw(st.sampled_from([st.none(), TEXT, st.none() | TEXT])) for _ in "ab"]
    size = draw(st.sampled_from([1, 15, 16, 17, 32, 50]))
    keys = draw(st.lists(st.integers(0, 200), min_size=size, max_size=size, unique=draw(st.booleans())))
    return [(*map(draw, columns), key) for key in keys]


def outcome(run, text, rows):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript("CREATE TABLE t (a, b, c UNIQUE); INSERT INTO t VALUES (1, 1, 0), (2, 2, 7);")
        try:
            return run(connection, text, rows), connection.execute("SELECT * FROM t").fetchall()
        except sqlite3.IntegrityError as error:
            return error.sqlite_errorname


@given(st.sampled_from(STATEMENTS), batches())
def test_the_rows_the_count_and_the_error_are_the_same(text, rows):
    plain = outcome(lambda connection, *given: connection.executemany(*given).rowcount, text, rows)
    assert outcome(execute_many, text, rows) == plain
