"""The scratch database that the demo's agent really changes."""

import sqlite3
from pathlib import Path

TABLES = {"customers": 120, "logs": 5000, "orders": 840, "sessions": 310}
CLAIMS = {101: 12, 102: 40, 103: 250, 104: 8, 105: 180}  # for each order, what its customer wants back


class NoSuchTable(LookupError):
    pass


class Shop:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        self._db.execute("CREATE TEMP TABLE refunds (order_id INTEGER, amount INTEGER)")  # not among `tables`
        self.reset()

    def close(self) -> None:
        self._db.close()

    def reset(self) -> None:
        """Create the missing tables and rows. Nothing is deleted."""
        with self._db:
            for table, rows in TABLES.items():
                self._db.execute(f"CREATE TABLE IF NOT EXISTS {table} (id INTEGER PRIMARY KEY)")
                self._db.executemany(f"INSERT OR IGNORE INTO {table} (id) VALUES (?)", ((id,) for id in range(rows)))

    def tables(self) -> dict[str, int]:
        """Return each table's number of rows."""
        names = self._db.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name").fetchall()
        return {name: self._db.execute(f"SELECT COUNT(*) FROM {name}").fetchone()[0] for (name,) in names}

    def rows(self, table: str) -> int:
        return self.tables()[self.known(table)]

    def drop(self, table: str) -> None:
        self._db.execute(f"DROP TABLE {self.known(table)}")

    def empty(self, table: str) -> int:
        with self._db:
            return self._db.execute(f"DELETE FROM {self.known(table)}").rowcount

    def refund(self, order: int, amount: int) -> None:
        with self._db:
            self._db.execute("INSERT INTO refunds VALUES (?, ?)", (order, amount))

    def refunded(self) -> int:
        return int(self._db.execute("SELECT TOTAL(amount) FROM refunds").fetchone()[0])

    def known(self, table: str) -> str:
        if table not in self.tables():
            raise NoSuchTable(table)
        return table
