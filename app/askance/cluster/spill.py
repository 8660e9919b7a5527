"""Dicts of bytes that move their oldest entries to disk once they outgrow a budget."""

import sqlite3
from itertools import islice
from pathlib import Path
from typing import Any

_ENTRY_BYTES = 150  # what Python adds to each
_MOVED_SHARE = 8
_SIGNED = 2**63  # as SQLite's integers are


class Spill:
    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path)
        self._database.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
        self._dicts: list[_SpillingDict] = []

    def new_dict(self) -> dict[int, bytes]:
        """For look-ups by a 64-bit key: iterating over it gives only what is in memory."""
        self._dicts.append(_SpillingDict(self._database, f"dict{len(self._dicts)}"))
        return self._dicts[-1]

    def trim(self, budget: float) -> None:
        held = sum(sum(map(len, one.values())) + _ENTRY_BYTES * len(one) for one in self._dicts)
        while held > budget:
            held -= sum(one.move_oldest() for one in self._dicts)

    def close(self) -> None:
        self._database.close()


class _SpillingDict(dict[int, bytes]):
    def __init__(self, database: sqlite3.Connection, table: str) -> None:
        database.execute(f"CREATE TABLE {table} (key INTEGER PRIMARY KEY, value BLOB)")
        self._database, self._spilled = database, False
        self._select = f"SELECT value FROM {table} WHERE key = ?"
        self._replace = f"REPLACE INTO {table} VALUES (?, ?)"

    def move_oldest(self) -> int:
        """Returns the bytes that it frees."""
        keys = sorted(islice(self, len(self) // _MOVED_SHARE + 1))
        rows = [(key - _SIGNED, self.pop(key)) for key in keys]
        with self._database:
            self._database.executemany(self._replace, rows)
        self._spilled |= bool(rows)
        return sum(len(value) + _ENTRY_BYTES for _, value in rows)

    def get(self, key: int, default: Any = None) -> Any:
        if (value := dict.get(self, key)) is not None:
            return value
        row = self._spilled and self._database.execute(self._select, (key - _SIGNED,)).fetchone()
        return row[0] if row else default

    def __missing__(self, key: int) -> Any:
        if (value := self.get(key)) is None:
            raise KeyError(key)
        return value

    def __contains__(self, key: Any) -> bool:
        return self.get(key) is not None

    def setdefault(self, key: int, default: bytes) -> bytes:
        if key not in self:
            self[key] = default
        return self[key]
