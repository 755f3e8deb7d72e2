"""The logger's store: every message as it came, once, in one SQLite file."""

import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from edge_node.errors import InputError
from edge_node.link.database import Format, open_database
from edge_node.link.messages import Coverage, Envelope, Finding, Health, Message
from edge_node.reports.season import Season

STORE = "store.sqlite"
FORMAT = Format(
    "a logger's store",
    application_id=0x454E5354,
    version=1,
    # The photograph comes last, where SQLite can list the messages without reading it.
    schema="""
        CREATE TABLE IF NOT EXISTS messages (
            id TEXT NOT NULL UNIQUE,
            kind TEXT NOT NULL,
            run TEXT NOT NULL,
            node TEXT NOT NULL,
            version INTEGER NOT NULL,
            body TEXT NOT NULL,
            photo BLOB
        );
        CREATE INDEX IF NOT EXISTS by_kind ON messages (kind, run);
    """,
)
M = TypeVar("M", bound=Message)


class Store:
    """May be shared between threads, and read by other processes while the logger writes."""

    def __init__(self, folder: Path, create: bool = True) -> None:
        if not create and not (folder / STORE).is_file():
            raise InputError(f"{folder}: has no {STORE}. Give the folder of a logger or a replay.")
        self._database = open_database(folder / STORE, FORMAT)
        self._lock = threading.Lock()

    def commit(self, envelopes: Sequence[Envelope]) -> None:
        with self._lock, self._database:
            self._database.executemany(
                "INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING",
                map(_row, envelopes),
            )

    def season(self) -> Season:
        # Coverage is read first, so that no ground is shown as seen without its findings.
        coverage = [body for _, body in self._read(Coverage, "ORDER BY rowid")]
        findings = [body for _, body in self._read(Finding, "ORDER BY rowid")]
        latest = "AND rowid IN (SELECT max(rowid) FROM messages WHERE kind = ?1 GROUP BY run)"
        return Season(findings, coverage, list(self._read(Health, latest)), self._photo)

    def close(self) -> None:
        self._database.close()

    def _read(self, kind: type[M], clause: str) -> Iterator[tuple[str, M]]:
        query = f"SELECT node, body FROM messages WHERE kind = ?1 {clause}"
        with self._lock:
            rows = self._database.execute(query, (kind.__struct_config__.tag,)).fetchall()
        return ((node, msgspec.json.decode(body, type=kind)) for node, body in rows)

    def _photo(self, finding: Finding) -> bytes:
        query = "SELECT photo FROM messages WHERE id = ?"
        with self._lock:
            return bytes(self._database.execute(query, (finding.id,)).fetchone()[0])


def _row(envelope: Envelope) -> tuple[object, ...]:
    body, photo = envelope.body, None
    if isinstance(body, Finding):
        body, photo = msgspec.structs.replace(body, photo=b""), body.photo
    text = msgspec.json.encode(body).decode()
    return (
        body.id,
        body.__struct_config__.tag,
        body.run,
        envelope.node,
        envelope.version,
        text,
        photo,
    )
