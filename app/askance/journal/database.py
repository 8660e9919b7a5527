"""Connecting to a journal, in SQLite or PostgreSQL, and all that differs between the two."""

import re
import secrets
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sql
from sqlalchemy.dialects import postgresql, sqlite

from askance.addresses import escaped, is_url, without_credentials
from askance.errors import AskanceError, require
from askance.features.secret import key_id
from askance.journal.sealing import Seal
from askance.journal.tables import REVISION, VERSION_TABLE, about

_WAIT_SECONDS = 5
_POSTGRESQL = {
    "connect_timeout": _WAIT_SECONDS,
    "tcp_user_timeout": 2000 * _WAIT_SECONDS,
    "keepalives_idle": 2 * _WAIT_SECONDS,
}
# A frozen writer must not keep the others waiting.
_SESSION = f"SET lock_timeout = '{_WAIT_SECONDS}s'; SET idle_in_transaction_session_timeout = '30s'"
# Commits are synced, since the outbox lets go of whatever has been committed.
_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=FULL",
    "cache_size=-32768",
    "journal_size_limit=67108864",
)
_CROWDED = re.compile("too many|connection slots").search
_LASTING = "SQLITE_CANTOPEN", "SQLITE_NOTADB", "SQLITE_READONLY"


class JournalUnavailableError(AskanceError):
    """The database is unreachable, locked, full or damaged. The message is safe to show."""

    # Whether waiting cannot help: the file cannot be made or opened, or is no database.
    lasting = False


class Journal:
    """It connects on first use, and again after a failure. Threads may share it; forks may not."""

    def __init__(self, where: str, key: bytes) -> None:
        self.seal, self._key_id = Seal(key), key_id(key)
        self._name, self._inode, self._opening = "", 0, threading.Lock()
        self._path = None if is_url(where) else Path(where).absolute()
        self.where = str(self._path or without_credentials(where))
        self._engine = _sqlite_engine(self._path) if self._path else _postgresql_engine(where)

    @property
    def name(self) -> str:
        """Random, and the same for as long as the journal lasts."""
        with self._failing():
            return self._open()

    @contextmanager
    def reading(self) -> Iterator[sql.Connection]:
        with self._failing():
            self._open()
            with self._engine.connect() as connection:
                yield connection

    @contextmanager
    def writing(self) -> Iterator[sql.Connection]:
        """A transaction that no other writer overlaps, so changes commit in order of number."""
        with self.reading() as connection:
            connection.execute(sql.update(about).values(changes=about.c.changes))
            yield connection
            connection.commit()

    def exists(self) -> bool:
        return not self._path or self._path.exists()

    def close(self) -> None:
        self._engine.dispose()

    def upsert(self, table: sql.Table) -> Any:
        """An insert that has `on_conflict_do_update`."""
        return (sqlite if self._path else postgresql).insert(table)

    def insert_all(self, connection: sql.Connection, insert: Any, rows: list[Any]) -> None:
        """Tuples in the order of the table's columns, which skip SQLAlchemy's work on each."""
        connection.exec_driver_sql(str(insert.compile(connection)), rows)

    def listed(self, numbers: Iterable[int]) -> str:
        """Many integers as one parameter, which is far cheaper than a parameter for each."""
        text = orjson.dumps(list(numbers)).decode()
        return text if self._path else f"{{{text[1:-1]}}}"

    def each(self, listed: Any) -> Any:
        """A table with the column `value`, from a parameter that holds `listed` integers."""
        if self._path:
            return sql.func.json_each(listed).table_valued("value")
        return sql.func.unnest(_array(listed)).table_valued("value").render_derived()

    def among(self, column: Any, numbers: Iterable[int]) -> Any:
        listed = sql.literal(self.listed(numbers))
        if self._path:
            return column.in_(sql.select(self.each(listed).c.value))
        return column == sql.any_(_array(listed))

    def overwrite_deleted(self, connection: sql.Connection) -> None:
        if self._path:
            connection.exec_driver_sql("PRAGMA secure_delete=ON")

    def _open(self) -> str:
        with self._opening:
            if self._path and (not self._path.exists() or self._path.stat().st_ino != self._inode):
                # Writes to a file that has been deleted would succeed, and be lost.
                self._name = ""
                self._engine.dispose()
                if not self._path.exists():  # closing it would drop this process's locks on it
                    self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    self._path.touch(0o600)
                self._inode = self._path.stat().st_ino
            if not self._name:
                with self._connect() as connection:
                    if _revision(connection) != REVISION:
                        self._migrate(connection)
                    name, written_with = connection.execute(
                        sql.select(about.c.name, about.c.key_id)
                    ).one()
                require(
                    written_with == self._key_id,
                    f"the journal in {self.where} was written with another secret",
                )
                self._name = name
            return self._name

    def _connect(self) -> sql.Connection:
        try:
            return self._engine.connect()
        except sql.exc.OperationalError as error:
            if self._path or _CROWDED(str(error)) or not _accepts_connections(self._engine.url):
                raise
        try:
            return self._engine.connect()  # it may have come up between the two attempts
        except sql.exc.OperationalError:
            raise AskanceError(
                f"{self.where} is up, but refused the user, password or database in --journal"
            ) from None

    def _migrate(self, connection: sql.Connection) -> None:
        """In one transaction, so that a failure leaves the journal as it was."""
        from alembic import command, config, util

        connection.exec_driver_sql(
            "BEGIN IMMEDIATE" if self._path else "SELECT pg_advisory_xact_lock(1634954081)"
        )
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "askance.journal:migrations")
        try:
            command.upgrade(settings, "head")
        except util.CommandError:
            raise AskanceError(
                f"the journal in {self.where} is from a later release; upgrade Askance"
            ) from None
        if not connection.execute(sql.select(about)).first():
            first = {"name": secrets.token_hex(8), "key_id": self._key_id}
            connection.execute(sql.insert(about).values(**first, changes=0, next_block=0))
        connection.commit()

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except (sql.exc.DBAPIError, sql.exc.TimeoutError, OSError) as error:
            self._name = ""
            failure = JournalUnavailableError(
                f"the journal in {self.where} is unavailable: {self._cause(error)}"
            )
            code = getattr(getattr(error, "orig", None), "sqlite_errorname", "")
            failure.lasting = isinstance(error, OSError) or code.startswith(_LASTING)
            raise failure from None

    def _cause(self, error: Exception) -> str:
        """PostgreSQL's own messages may name a user or quote a value."""
        original = getattr(error, "orig", None)
        if self._path:
            return str(original or getattr(error, "strerror", None) or "it is busy")
        return type(original).__name__ if getattr(original, "sqlstate", None) else "no connection"


def take_numbers(connection: sql.Connection, counter: str, count: int) -> int:
    """Advance one of `about`'s counters, and return what it was."""
    column = about.c[counter]
    taking = sql.update(about).values({column: column + count}).returning(column)
    return int(connection.execute(taking).scalar_one()) - count


def signed(token: int) -> int:
    """Databases have no unsigned integers."""
    return token - (token >> 63 << 64)


class _Untyped(sql.types.UserDefinedType[str]):
    cache_ok = True


def _array(listed: Any) -> Any:
    """Untyped, so that PostgreSQL parses it once. It would cast text again for every row."""
    return sql.cast(sql.type_coerce(listed, _Untyped()), postgresql.ARRAY(sql.BigInteger))


def _revision(connection: sql.Connection) -> str | None:
    if not sql.inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()


def _sqlite_engine(path: Path) -> sql.Engine:
    require(not path.is_dir(), f"--journal {path} is a folder; name a file in it")
    engine = sql.create_engine(
        sql.URL.create("sqlite", database=str(path)), connect_args={"timeout": _WAIT_SECONDS}
    )

    @sql.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgresql_engine(where: str) -> sql.Engine:
    try:
        url = sql.make_url(escaped(where))
        if url.drivername not in ("postgresql", "postgres"):
            raise ValueError
    except (sql.exc.ArgumentError, ValueError):
        raise AskanceError("--journal takes a file, a postgresql:// URL, or off") from None
    url = url.set(drivername="postgresql+psycopg")
    defaults = {name: value for name, value in _POSTGRESQL.items() if name not in url.query}
    engine = sql.create_engine(
        url, connect_args=defaults, paramstyle="format", pool_pre_ping=True, pool_size=2
    )

    @sql.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute(_SESSION)
        connection.commit()

    return engine


def _accepts_connections(url: sql.URL) -> bool:
    from psycopg import pq

    plain = url.set(drivername="postgresql").update_query_dict({"connect_timeout": "2"})
    return pq.PGconn.ping(plain.render_as_string(hide_password=False).encode()) == pq.Ping.OK
