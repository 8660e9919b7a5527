"""Dicts of bytes that move their oldest entries to disk once they outgrow a budget."""

import sqlite3
from collections.abc import Iterator, MutableMapping
from itertools import islice
from pathlib import Path
from typing import Any, cast

_ENTRY_BYTES = 150  # what Python adds to each
_MOVED_SHARE = 8
_SIGNED = 2**63  # as SQLite's integers are


class Spill:
    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path)
        self._database.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
        self._dicts: list[_SpillingDict] = []

    def new_dict(self) -> dict[int, bytes]:
        """For 64-bit keys."""
        self._dicts.append(_SpillingDict(self._database, f"dict{len(self._dicts)}"))
        return cast(dict[int, bytes], self._dicts[-1])

    def trim(self, budget: float) -> None:
        held = sum(one.held_bytes() for one in self._dicts)
        while held > budget:
            held -= sum(one.move_oldest() for one in self._dicts)

    def close(self) -> None:
        self._database.close()


class _SpillingDict(MutableMapping[int, bytes]):
    """No subclass of dict, whose own methods would see only what is in memory."""

    def __init__(self, database: sqlite3.Connection, table: str) -> None:
        database.execute(f"CREATE TABLE {table} (key INTEGER PRIMARY KEY, value BLOB)")
        self._database, self._table, self._spilled = database, table, False
        self._held: dict[int, bytes] = {}
        self._select = f"SELECT value FROM {table} WHERE key = ?"

    def held_bytes(self) -> int:
        return sum(map(len, self._held.values())) + _ENTRY_BYTES * len(self._held)

    def move_oldest(self) -> int:
        """Returns the bytes that it frees."""
        keys = sorted(islice(self._held, len(self._held) // _MOVED_SHARE + 1))
        rows = [(key - _SIGNED, self._held.pop(key)) for key in keys]
        with self._database:
            self._database.executemany(f"REPLACE INTO {self._table} VALUES (?, ?)", rows)
        self._spilled |= bool(rows)
        return sum(len(value) + _ENTRY_BYTES for _, value in rows)

    def get(self, key: int, default: Any = None) -> Any:
        if (value := self._held.get(key)) is not None:
            return value
        row = self._spilled and self._database.execute(self._select, (key - _SIGNED,)).fetchone()
        return row[0] if row else default

    def __getitem__(self, key: int) -> Any:
        if (value := self.get(key)) is None:
            raise KeyError(key)
        return value

    def __setitem__(self, key: int, value: bytes) -> None:
        self._held[key] = value

    def __delitem__(self, key: int) -> None:
        if key not in self:
            raise KeyError(key)
        self._held.pop(key, None)
        self._database.execute(f"DELETE FROM {self._table} WHERE key = ?", (key - _SIGNED,))

    def __iter__(self) -> Iterator[int]:
        stored = self._database.execute(f"SELECT key FROM {self._table}")
        return iter({key + _SIGNED for (key,) in stored}.union(self._held))

    def __len__(self) -> int:
        return sum(1 for _ in self)
