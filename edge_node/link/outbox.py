"""Messages that the logger has not acknowledged yet, in the order in which they were made."""

import threading
from collections.abc import Iterable
from pathlib import Path

from edge_node.link.database import Format, open_database

FORMAT = Format(
    "an outbox",
    application_id=0x454E4F42,
    version=1,
    # AUTOINCREMENT never gives a number twice, so a late receipt cannot remove a new message.
    schema="""CREATE TABLE IF NOT EXISTS outbox (
        number INTEGER PRIMARY KEY AUTOINCREMENT, envelope BLOB NOT NULL
    );""",
)


class Outbox:
    """May be shared between threads."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._database = open_database(path, FORMAT)
        self._lock = threading.Lock()

    def add(self, envelopes: Iterable[bytes]) -> None:
        with self._lock, self._database:
            self._database.executemany(
                "INSERT INTO outbox (envelope) VALUES (?)", ((data,) for data in envelopes)
            )

    def oldest(self, count: int, after: int = 0) -> dict[int, bytes]:
        query = "SELECT number, envelope FROM outbox WHERE number > ? ORDER BY number LIMIT ?"
        with self._lock:
            return dict(self._database.execute(query, (after, count)))

    def remove(self, numbers: Iterable[int]) -> None:
        with self._lock, self._database:
            self._database.executemany(
                "DELETE FROM outbox WHERE number = ?", ((number,) for number in numbers)
            )

    def waiting(self) -> int:
        with self._lock:
            return int(self._database.execute("SELECT count(*) FROM outbox").fetchone()[0])

    def close(self) -> None:
        self._database.close()
